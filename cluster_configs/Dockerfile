# One image for the driver, the scheduler and the workers. From the repository's root:
#   docker build -f cluster_configs/Dockerfile -t registry.example/hdscale:0.1.0 .
FROM python:3.15-slim
COPY pyproject.toml README.md LICENSE /opt/source/
COPY hdscale /opt/source/hdscale
RUN pip install --no-cache-dir "/opt/source[kubernetes,s3,video]" && useradd --create-home --uid 1000 hdscale
COPY pipelines /opt/pipelines
COPY cluster_configs/kubernetes.yaml /opt/kubernetes.yaml
USER 1000
WORKDIR /home/hdscale
CMD ["hdscale", "--help"]
