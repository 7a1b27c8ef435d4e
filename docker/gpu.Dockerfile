# docker build -f docker/gpu.Dockerfile -t gpucvi:gpu .
# The CUDA libraries come from the locked wheels, and the driver from the host.
FROM nvidia/cuda:12.9.1-base-ubuntu24.04 AS base
# Ubuntu withdraws superseded builds, so a pinned version would soon fail to install.
# hadolint ignore=DL3008
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates libgomp1 python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

FROM base AS build
COPY . /source
RUN /source/docker/install.sh gpu /opt/gpucvi

FROM base
COPY --from=build /opt/gpucvi /opt/gpucvi
ENV PATH=/opt/gpucvi/bin:$PATH
USER 65532:65532
WORKDIR /work
ENTRYPOINT ["gpucvi"]
CMD ["doctor", "--backend", "cuda"]
