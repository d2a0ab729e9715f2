# A producer on each labelled node, and consumer pods that attach to the one on their node.
#
# The node's administrator creates the directory, since the kubelet would give it to root:
#
#   echo 'd /run/cudaipc 2750 2001 2000' >/etc/tmpfiles.d/cudaipc.conf && systemd-tmpfiles --create
#   kubectl label node NODE cudaipc=true
#
# Only the producer asks for a GPU. The consumers get its frames in host memory.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: camera-producer
spec:
  selector:
    matchLabels: {app: camera-producer}
  template:
    metadata:
      labels: {app: camera-producer}
    spec:
      nodeSelector: {cudaipc: "true"}
      runtimeClassName: nvidia
      securityContext:
        runAsNonRoot: true
        supplementalGroups: [2000]
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: sockets
          hostPath: {path: /run/cudaipc, type: Directory}
      # The image's STOPSIGNAL makes the runtime stop it with SIGINT.
      containers:
        - name: producer
          image: gst-cudaipc
          imagePullPolicy: IfNotPresent
          # A test pattern. For real cameras, write "door=rtsp://...", or use --from.
          command: ["cudaipc", "publish", "/run/cudaipc",
                    "cam=testbin://video,is-live=true,caps=[video/x-raw,format=RGB,width=640,height=360]"]
          resources:
            limits: {nvidia.com/gpu: 1}
          securityContext:
            runAsUser: 2001
            runAsGroup: 2001
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sockets, mountPath: /run/cudaipc}
          livenessProbe:
            exec:
              command: ["cudaipc", "stat", "--max-age", "2", "/run/cudaipc/cam"]
            initialDelaySeconds: 20
            timeoutSeconds: 3
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: camera-consumer
spec:
  replicas: 2
  selector:
    matchLabels: {app: camera-consumer}
  template:
    metadata:
      labels: {app: camera-consumer}
    spec:
      nodeSelector: {cudaipc: "true"}
      securityContext:
        runAsNonRoot: true
        supplementalGroups: [2000]
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: sockets
          hostPath: {path: /run/cudaipc, type: Directory}
      containers:
        - name: consumer
          image: gst-cudaipc
          imagePullPolicy: IfNotPresent
          command: ["python3", "/app/watch.py", "/run/cudaipc/cam"]
          env:
            # CUDA's images set it to "all", which some nodes honour.
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
          securityContext:
            runAsUser: 2002
            runAsGroup: 2002
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sockets, mountPath: /run/cudaipc, readOnly: true}
