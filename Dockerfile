FROM python:3.12-slim

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore

WORKDIR /src
COPY requirements-dask.lock ./
RUN pip install -r requirements-dask.lock
COPY pyproject.toml README.md LICENSE ./
COPY cssvm cssvm
COPY migrations migrations
COPY service service
RUN pip install --no-deps . && useradd --create-home --uid 10001 cssvm

# The home folder takes the compiled solver's cache, and the SQLite file if no database is set.
USER 10001
WORKDIR /home/cssvm
EXPOSE 8000
ENTRYPOINT ["cssvm"]
CMD ["serve", "--host", "0.0.0.0"]
