# Workers as pods, through the Dask operator. Needs the kubernetes extra, and hdscale itself must run in a pod of the
# same namespace, as in schedules/cronjob.yaml.
kind: kubernetes
image: registry.example/hdscale:0.1.0  # built from the Dockerfile here
namespace: default
workers: 4
threads: 4  # for each worker
memory: 8GiB  # for each worker
secrets: [storage-credentials]  # Secrets that become the workers' environment
volumes: {}  # PersistentVolumeClaims and where to mount them, such as {data: /data}
service_account:  # the account that the workers' pods run as
