# docker build --target cpu --tag impel .
# docker build --target cuda --tag impel:cuda .     Run it with --gpus all.

FROM debian:12-slim AS build-cpu
COPY . /source
RUN /source/scripts/package

FROM build-cpu AS build-cuda
RUN apt-get install --yes --no-install-recommends python3-pip \
 && /source/scripts/setup-cuda --everything --prefix /opt/cuda \
 && cmake -B /source/build -S /source -DIMPEL_CUDA_PREFIX=/opt/cuda \
 && /source/scripts/package

FROM debian:12-slim AS cuda
COPY --from=build-cuda /opt/cuda /opt/cuda
RUN --mount=from=build-cuda,source=/source/build/packages,target=/packages \
    apt-get update \
 && apt-get install --yes --no-install-recommends /packages/impel_*.deb \
 && rm -r /var/lib/apt/lists
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /work
ENTRYPOINT ["impel"]

FROM debian:12-slim AS cpu
RUN --mount=from=build-cpu,source=/source/build/packages,target=/packages \
    apt-get update \
 && apt-get install --yes --no-install-recommends /packages/impel_*.deb \
 && rm -r /var/lib/apt/lists
WORKDIR /work
ENTRYPOINT ["impel"]
