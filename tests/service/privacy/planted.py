"""A person whose every value can be searched for, and the places to search."""

import re
import subprocess

from tests.service.support import change, program, stored_bytes

ID = "MARKED-41"
LEVEL = "MARKED-LEVEL"
NOTE = "MARKED-NOTE"
NUMBER = "987654.321"
MARKERS = (ID, LEVEL, NOTE, NUMBER)
# The number as a reason's text rounds it.
IN_A_REASON = "(987654)"


def marked(application):
    features = application["features"] | {"purpose": LEVEL, "income": float(NUMBER)}
    own_id = application.get("application_id", "")
    return application | {"application_id": own_id if ID in own_id else ID, "features": features}


def post_with_key(api, path, key, **request):
    return api.client.post(path, headers={"Idempotency-Key": key}, **request)


def analyse(database):
    """As autovacuum would."""
    if not database.is_sqlite:
        change(database, "ANALYZE")


def statistics(url):
    if not url.startswith("postgres"):
        return b""
    query = "SELECT * FROM pg_stats WHERE schemaname = 'public'"
    return subprocess.check_output([program("psql"), url, "--no-align", "--command", query])


def markers_in(held):
    """In any case, and in hexadecimal. MARKED-410 is somebody else."""
    held = held.lower().replace(f"{ID}0.".lower().encode(), b"")
    return {
        marker
        for marker in (*MARKERS, IN_A_REASON)
        if re.search(f"{re.escape(marker.lower())}|{marker.encode().hex()}".encode(), held)
    }


def files_in(folder):
    return [file for file in folder.rglob("*") if file.is_file()]


def found_in(url, *folders):
    files = (file.read_bytes() for folder in folders for file in files_in(folder))
    return markers_in(b"".join([stored_bytes(url), statistics(url), *files]))
