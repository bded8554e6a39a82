# From the repository's root: docker build -f deploy/Dockerfile -t driftline:0.1.0 .
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/driftline \
    && /opt/driftline/bin/pip install --no-cache-dir --constraint constraints.txt '.[avro,fast]'

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --create-home driftline \
    && install -d -o driftline -g driftline /var/cache/driftline
COPY --from=build /opt/driftline /opt/driftline
ENV PATH=/opt/driftline/bin:$PATH DRIFTLINE_CACHE=/var/cache/driftline XDG_CACHE_HOME=/tmp/cache PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /home/driftline

# The default models of all four kinds. On x86-64 they are compiled for any CPU with AVX2, not just for the builder's.
COPY deploy/demo/config.toml /usr/share/driftline/demo.toml
RUN if [ "$(uname -m)" = x86_64 ]; then export NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=; fi \
    && python -c "from stream.config import load_config; from stream.service.process import compile_kernels; \
compile_kernels(list(load_config('/usr/share/driftline/demo.toml').pipelines.values()))"

EXPOSE 9464
ENTRYPOINT ["driftline"]
CMD ["run", "/etc/driftline/config.toml"]
