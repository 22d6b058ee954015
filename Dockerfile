# Another base must be Debian or Ubuntu, with Python 3.11 or later as `python`, and with pip.
ARG BASE=python:3.12-slim


FROM $BASE AS packages
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
RUN apt-get update && apt-get install --yes --no-install-recommends binutils
COPY requirements-dask.lock /src/
RUN python -m venv --without-pip /opt/cssvm \
    && pip --python /opt/cssvm/bin/python install --requirement /src/requirements-dask.lock
# Drop the packages' own tests, their C and Cython sources, and the largest tables of symbols.
# strip can damage a library that was relinked for its wheel, as NumPy's and SciPy's are.
RUN cd /opt/cssvm/lib/python3.*/site-packages \
    && find . -type d \( -name test -o -name tests \) -prune -exec rm -r {} + \
    && find . -type f -regextype egrep -regex '.*\.(a|c|cpp|h|hpp|pxd|pxi|pyx|tp)' -delete \
    && find . -type f -regextype egrep \
        -regex '\./(_polars_runtime_32|fontTools|kiwisolver|llvmlite|pysqlite3|uvloop)/.*\.so' \
        -exec strip --strip-unneeded {} +


# Kept apart from the packages, so that a change of code replaces only a small layer.
FROM packages AS project
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY cssvm cssvm
COPY migrations migrations
COPY service service
RUN pip --python /opt/cssvm/bin/python install --no-deps --root /installed .


FROM $BASE
# Python's images leave out the standard library's bytecode, and the service's user cannot save it.
RUN useradd --create-home --uid 10001 cssvm \
    && python -m compileall -q -x '/(site-packages|tests?|idlelib|lib2to3)/' \
        "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=packages /opt/cssvm /opt/cssvm
COPY --from=project /installed/opt/cssvm /opt/cssvm
ENV PATH=/opt/cssvm/bin:$PATH PYTHONUNBUFFERED=1

# One training compiles the whole solver. It needs enough rows to use the loops for large data.
RUN export NUMBA_CACHE_DIR=/opt/cssvm/numba \
    && mkdir /warm-up && cd /warm-up \
    && cssvm sample --rows 4000 > loans.csv \
    && cssvm import loans.csv --dataset loans \
    && cssvm train --dataset loans \
    && rm -r /warm-up
COPY service/with-compiled-solver /opt/cssvm/bin/
ENV NUMBA_CACHE_DIR=/tmp/numba MPLCONFIGDIR=/tmp/matplotlib

# The home folder takes the SQLite file if no database is set.
USER 10001
WORKDIR /home/cssvm
EXPOSE 8000
ENTRYPOINT ["with-compiled-solver", "cssvm"]
CMD ["serve", "--host", "0.0.0.0"]
