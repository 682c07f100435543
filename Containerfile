# Ferry's wheels and PyTorch, with no compiler. See docs/install.md.
#
#   ./run wheel && podman build -t ferry -f Containerfile build/wheels
ARG BASE=docker.io/library/debian:13-slim
FROM ${BASE}

RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/*
COPY ferry_*.whl /tmp/
RUN python3 -m venv /opt/ferry && /opt/ferry/bin/pip install --no-cache-dir /tmp/ferry_*.whl \
    && rm /tmp/ferry_*.whl

# NVIDIA's container toolkit reads the last two, and lends the host's driver.
ENV PATH=/opt/ferry/bin:$PATH NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /work
CMD ["train", "--config", "resnet18.yaml"]
