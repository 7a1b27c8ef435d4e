# docker build -f docker/cpu.Dockerfile -t gpucvi:cpu .
FROM python:3.12-slim-bookworm AS base

FROM base AS build
COPY . /source
RUN /source/docker/install.sh cpu /opt/gpucvi

FROM base
COPY --from=build /opt/gpucvi /opt/gpucvi
ENV PATH=/opt/gpucvi/bin:$PATH
USER 65532:65532
WORKDIR /work
ENTRYPOINT ["gpucvi"]
CMD ["doctor"]
