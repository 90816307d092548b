# Cameras that share one context on each node, for nodes with one GPU; read doc/server.md first.
# It needs the time-slicing ConfigMap of kubernetes.yaml, and replaces that file's camera. The server
# takes one of the GPU's replicas. It and its jobs must have the same user and the same image.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: hwslim-server
spec:
  # Replacing a server ends its jobs, so an update waits until its pod is deleted.
  updateStrategy:
    type: OnDelete
  selector:
    matchLabels:
      app: hwslim-server
  template:
    metadata:
      labels:
        app: hwslim-server
    spec:
      nodeSelector:
        nvidia.com/gpu.present: "true"
      containers:
        - name: server
          image: hwslim:0.1.0 # built from packaging/Dockerfile
          args: [server, run]
          readinessProbe:
            exec:
              command: [hwslim, server, status]
          resources:
            limits:
              nvidia.com/gpu: 1
          volumeMounts:
            - name: runtime
              mountPath: /run/hwslim
      volumes:
        - name: runtime
          hostPath:
            path: /run/hwslim
            type: DirectoryOrCreate
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: camera-front
spec:
  strategy:
    type: Recreate
  selector:
    matchLabels:
      camera: front
  template:
    metadata:
      labels:
        camera: front
    spec:
      containers:
        - name: ffmpeg
          image: hwslim:0.1.0
          # A job that finds no server starts one, which would end with that job's pod.
          command: [sh, -c, 'until hwslim server status; do sleep 1; done; exec hwslim "$@"', sh]
          args: [ffmpeg, -y, -hwaccel, cuda, -hwaccel_output_format, cuda, -i, $(URL),
                 -vf, "fps=1,scale_cuda=1280:720,hwdownload,format=nv12", -update, "1", /snapshots/front.jpg]
          env:
            - name: URL
              valueFrom:
                secretKeyRef:
                  name: cameras
                  key: front
            - name: HWSLIM
              value: server=auto
          resources:
            limits:
              nvidia.com/gpu: 1
          volumeMounts:
            - name: runtime
              mountPath: /run/hwslim
            - name: snapshots
              mountPath: /snapshots
      volumes:
        - name: runtime
          hostPath:
            path: /run/hwslim
            type: DirectoryOrCreate
        - name: snapshots
          emptyDir: {}
