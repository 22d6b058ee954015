"""Until export.py imports it from `table`."""

from service.data.reading.table import loose_name as loose_name
