# Debian's ffmpeg under hwslim. From the top of the source:
#     docker build -f packaging/Dockerfile -t hwslim .
FROM debian:12-slim AS build
COPY . /src
WORKDIR /build
RUN /src/configure --install-deps && make -j"$(nproc)" && make install DESTDIR=/stage

FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends ffmpeg && rm -rf /var/lib/apt/lists/*
COPY --from=build /stage/usr/local /usr/local
RUN ldconfig
ENV NVIDIA_DRIVER_CAPABILITIES=compute,video,utility HWSLIM_RUNTIME_DIR=/run/hwslim
ENTRYPOINT ["hwslim"]
CMD ["doctor"]
