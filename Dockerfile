# Two images, `server` and `rasa`. compose.yml runs them with PostgreSQL; see docs/server.md.

FROM python:3.12-slim AS bundle
COPY pyproject.toml constraints.txt README.md /src/
COPY dialogx /src/dialogx
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[export]" \
    && dialogx export /model --device cpu

# The example assistant. It leaves the models and the history to the server.
FROM python:3.10-slim AS rasa
ENV RASA_TELEMETRY_ENABLED=false SQLALCHEMY_SILENCE_UBER_WARNING=1
COPY pyproject.toml README.md /src/
COPY dialogx /src/dialogx
RUN pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode "/src[rasa,postgres]" \
    && useradd --create-home rasa
USER rasa
COPY --chown=rasa examples/assistant /home/rasa/assistant
COPY deploy/endpoints.yml /home/rasa/assistant/
WORKDIR /home/rasa/assistant
RUN rasa train --quiet
EXPOSE 5005
CMD ["rasa", "run"]

# No torch here: the bundle comes from the first stage.
FROM python:3.12-slim AS server
COPY pyproject.toml README.md /src/
COPY dialogx /src/dialogx
RUN pip install --no-cache-dir "/src[server,postgres]" && useradd --create-home dialogx
COPY --from=bundle /model /model
ENV DIALOGX_MODEL=/model
USER dialogx
WORKDIR /home/dialogx
VOLUME /home/dialogx
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/ready')"]
CMD ["dialogx", "serve", "--host", "0.0.0.0"]
