"""How fast does the service decide, beside a general model server?"""
