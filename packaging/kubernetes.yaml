# One pod for each camera. NVIDIA's device plugin places the pods; with time-slicing it offers each
# GPU as many times as this ConfigMap says. Find that number with "hwslim load --max", and name the
# ConfigMap in the plugin's Helm value config.name.
apiVersion: v1
kind: ConfigMap
metadata:
  name: time-slicing
  namespace: nvidia-device-plugin
data:
  any: |
    version: v1
    sharing:
      timeSlicing:
        resources:
          - name: nvidia.com/gpu
            replicas: 24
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
          image: hwslim:0.1.0 # built from packaging/Dockerfile
          args: [ffmpeg, -y, -hwaccel, cuda, -hwaccel_output_format, cuda, -i, $(URL),
                 -vf, "fps=1,scale_cuda=1280:720,hwdownload,format=nv12", -update, "1", /snapshots/front.jpg]
          env:
            - name: URL
              valueFrom:
                secretKeyRef:
                  name: cameras
                  key: front
            - name: HWSLIM
              value: min_free=600MiB,wait=60s
          resources:
            limits:
              nvidia.com/gpu: 1
          volumeMounts:
            - name: runtime
              mountPath: /run/hwslim
            - name: snapshots
              mountPath: /snapshots
      volumes:
        # The pods of a node take turns here, and find "hwslim mps" here if they all have hostIPC
        # and its own pod has hostPID.
        - name: runtime
          hostPath:
            path: /run/hwslim
            type: DirectoryOrCreate
        - name: snapshots
          emptyDir: {}
