"""From the bytes of a file or a JSON body to typed applications. It uses no database."""
