# The inference server.
#   docker build -t pointmorph .                        for the CPU
#   docker build -t pointmorph --target cuda .          for NVIDIA GPUs, run with --gpus all
#   docker run -p 8000:8000 -e POINTMORPH_API_KEY pointmorph [MODEL ...] [OPTIONS]

FROM python:3.11-slim AS base
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 NUMBA_CACHE_DIR=/home/pointmorph/kernels
RUN useradd --create-home --uid 10001 pointmorph
WORKDIR /home/pointmorph
COPY constraints.txt /tmp/
EXPOSE 8000
HEALTHCHECK --start-period=120s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/v2/health/ready')"]

# torch's CUDA wheel brings the CUDA and cuDNN libraries, which onnxruntime-gpu loads too.
FROM base AS cuda
RUN pip install --constraint /tmp/constraints.txt torch
RUN --mount=target=/source,rw pip install --constraint /tmp/constraints.txt '/source[gpu]'
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
ENTRYPOINT ["pointmorph", "serve", "--host", "0.0.0.0", "--device", "cuda"]

FROM base AS cpu
RUN pip install --constraint /tmp/constraints.txt torch --index-url https://download.pytorch.org/whl/cpu
RUN --mount=target=/source,rw pip install --constraint /tmp/constraints.txt '/source[cpu]'
USER 10001
ENTRYPOINT ["pointmorph", "serve", "--host", "0.0.0.0", "--device", "cpu"]
