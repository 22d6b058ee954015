"""The built image, used as an operator would."""

import csv
import gzip
import io
from contextlib import closing

import openpyxl
import pytest
import xlwt

from tests.service.data.reading.saved_files import WAYS, saved
from tests.service.image.containers import compose_services, new_container, variables_of
from tests.service.processes import free_port
from tests.service.support import as_csv, book, declinable, flat, refusal

pytestmark = pytest.mark.image

SAMPLE = "cssvm sample --rows 3000 --seed 1 --codes > /tmp/loans.csv"
# Prints what is wrong with the installed packages.
CHECK_PACKAGES = """
import importlib.metadata, importlib.util, os, sysconfig
from pathlib import Path

packages = Path(sysconfig.get_path("purelib"))
for source in [*packages.rglob("*.py"), Path(importlib.util.find_spec("asyncio").origin)]:
    if not os.path.exists(importlib.util.cache_from_source(source)):
        print("no bytecode:", source)
for path in [*packages.glob("pip"), *packages.rglob("tests"), *packages.rglob("*.h")]:
    print("not needed:", path)
for package in importlib.metadata.distributions():
    for line in package.read_text("RECORD").splitlines():
        path = packages / line.split(",")[0]
        is_licence = path.name.upper().startswith(("LICEN", "COPYING", "NOTICE"))
        if is_licence and "tests" not in path.parts and not path.exists():
            print("lost:", path)
"""


@pytest.fixture
def container(commands):
    """Makes containers that last until the test's processes have ended."""

    def make(user=None, **variables):
        return commands.enter_context(closing(new_container(variables, user)))

    return make


def stop(process):
    process.terminate()
    process.wait(60)


def start(commands, container, *command):
    commands.callback(stop, commands.start(program=container.command_line(*command)))


def serve(commands, container, *arguments):
    program = container.command_line(*container.entrypoint)
    api = commands.serve(*arguments, "--host", "127.0.0.1", program=program)
    commands.callback(stop, api.process)
    return api


def old_workbook(rows):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Loans")
    for row, cells in enumerate([rows[0], *(row.values() for row in rows)]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    return saved(workbook)


def files_of(loans):
    ways = ("German Excel", "Excel's Unicode text", "workbook", "Parquet", "JSON Lines")
    files = [WAYS[way](flat(loans)) for way in ways]
    return [*files, old_workbook(flat(loans)), gzip.compress(as_csv(loans).encode())]


def import_sample(container):
    container.run("sh", "-c", SAMPLE)
    container.cssvm("import", "/tmp/loans.csv", "--dataset", "loans")


def probabilities(container):
    decisions = csv.DictReader(io.StringIO(container.cssvm("predict", "/tmp/loans.csv")))
    return [float(decision["probability_bad"]) for decision in decisions]


def test_it_runs_as_a_user_who_cannot_change_the_code(container):
    service = container()
    assert service.run("id", "-u").strip() == "10001"
    assert service.run("find", "/opt/cssvm", "-writable") == ""


def test_the_packages_keep_their_licences_and_bytecode_but_not_their_tests(container):
    assert container().run("python", "-c", CHECK_PACKAGES) == ""


def test_it_reads_every_format_trains_decides_draws_and_exports(commands, container):
    api = serve(commands, container())
    for number, file in enumerate(files_of(book(50))):
        assert api.store(file, f"file-{number}")["stored"] == 50

    api.store(book())
    api.train(svm={"kernel": "scorecard"})
    [decision] = api.decide(declinable("new"))
    assert decision["decision"] == "decline"
    assert decision["reasons"]
    assert api.get("/audit/verify")["valid"]

    version = "/models/default/versions/1"
    expected = {
        f"/console{version}": "<svg",
        f"{version}/report": "<svg",
        f"{version}/scorecard?format=sql": "SELECT",
        f"{version}/scorecard?format=pmml": "<Scorecard",
        "/decisions.csv": decision["decision_id"],
        "/docs": "swagger",
        "/metrics": "cssvm_decisions_total",
    }
    for path, text in expected.items():
        assert text in api.client.get(path).raise_for_status().text, path
    workbook = openpyxl.load_workbook(io.BytesIO(api.client.get("/decisions.xlsx").content))
    assert decision["decision_id"] in list(workbook.active.values)[1]


def test_first_trainings_compile_nothing_even_if_only_tmp_is_writable(container):
    # This user owns no file of the image, not even the home folder.
    service = container(
        user="54321", CSSVM_DATABASE_URL="sqlite:////tmp/cssvm.db", NUMBA_DEBUG_CACHE="1"
    )
    import_sample(service)
    for kernel in ("ensemble", "scorecard"):
        output = service.cssvm("train", "--dataset", "loans", "--kernel", kernel)
        assert "[cache] data loaded" in output
        assert "[cache] data saved" not in output
    service.run("diff", "--recursive", "/opt/cssvm/numba", "/tmp/numba")


def test_another_processor_compiles_once_and_gets_the_same_model(container):
    train = ("train", "--dataset", "loans", "--kernel", "rbf", "--norm", "2")
    train += ("--C", "1", "--gamma", "0.03")
    same = container()
    import_sample(same)
    same.cssvm(*train)
    other = container(NUMBA_CPU_NAME="generic", NUMBA_DEBUG_CACHE="1")
    import_sample(other)

    assert "[cache] data saved" in other.cssvm(*train)
    assert "[cache] data saved" not in other.cssvm(*train)
    assert probabilities(other) == pytest.approx(probabilities(same), abs=1e-3)


def test_composes_services_search_on_dask_and_decide_on_postgresql(commands, container, url):
    assert url.startswith("postgres"), "This test needs CSSVM_TEST_POSTGRES_URL."
    port = str(free_port())
    scheduler = f"tcp://127.0.0.1:{port}"
    services = compose_services("--profile", "cluster", CSSVM_DASK_SCHEDULER=scheduler)

    def on_the_database(name):
        return container(**variables_of(services[name]) | {"CSSVM_DATABASE_URL": url})

    def start_dask(name, *arguments):
        command = [*services[name]["entrypoint"], *services[name]["command"]]
        loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        dask = container(DASK_SCHEDULER_ADDRESS=scheduler)
        start(commands, dask, *command, *loopback, *arguments)

    start_dask("scheduler", "--port", port)
    start_dask("searcher")
    [key] = on_the_database("setup").cssvm(*services["setup"]["command"]).split()
    worker = on_the_database("worker")
    start(commands, worker, *worker.entrypoint, *services["worker"]["command"])
    server = on_the_database("api")
    api = serve(commands, server, *services["api"]["command"][1:])

    _, *health_check = services["api"]["healthcheck"]["test"]
    api_port = str(api.client.base_url.port)
    server.run(*(word.replace("8000", api_port) for word in health_check))
    refusal(api.post_data(book()), 401)
    api.client.headers["Authorization"] = f"Bearer {key}"
    api.store(book())
    assert api.train(svm={"kernel": "rbf"})["parameters"]["ran_on"] == "dask"
    assert api.decide(declinable("new"))[0]["decision"] == "decline"
