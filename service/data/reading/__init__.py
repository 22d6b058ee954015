"""From the bytes of a file or a JSON body to a typed frame of applications. It uses no database."""
