# One image for all services. From the repository root:
#   docker build -f deploy/image/Dockerfile -t hubbub:0.2.0 .

# The full base has the compiler that Faust needs on Arm, where it has no wheel.
FROM python:3.11-bookworm AS build
RUN pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/hubbub UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /src
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project
COPY . ./
# Building the package bundles the front end, with Node.js from PyPI. The final image has neither
# Node.js nor node_modules.
RUN uv sync --frozen --no-dev --no-editable \
    && find /opt/hubbub/lib -type d -name tests -prune -exec rm -r {} + \
    && install -m 755 deploy/image/entrypoint /opt/hubbub/bin/ \
    && sh deploy/image/compile-kernels /opt/hubbub

FROM python:3.11-slim-bookworm
COPY --from=build /opt/hubbub /opt/hubbub
# By default each pool starts one thread per host core, regardless of the CPU limit.
ENV POLARS_MAX_THREADS=1 NUMBA_NUM_THREADS=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
# Nothing is written outside /tmp.
ENV PATH=/opt/hubbub/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/kernels
WORKDIR /tmp
USER 10001:10001
EXPOSE 8080 8081 9464 50051 50052
ENTRYPOINT ["/opt/hubbub/bin/entrypoint"]
CMD ["--help"]
