# One camera for a whole cluster. H.264 crosses the network over SRT, each labelled node decodes it
# once, and the pods on that node share the frames. Prepare the nodes as for per-node.yaml.
#
# The stream is encrypted. First make its passphrase:
#
#   kubectl create secret generic camera --from-literal=passphrase="$(openssl rand -hex 24)"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: camera
spec:
  replicas: 1
  selector:
    matchLabels: {app: camera}
  template:
    metadata:
      labels: {app: camera}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 2001
        runAsGroup: 2001
        fsGroup: 2000
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: sockets, emptyDir: {}}
      containers:
        # A test pattern. For a real camera, replace what comes before h264parse with
        # "rtspsrc", "location=rtsp://...", "!", "rtph264depay".
        - name: camera
          image: gst-cudaipc
          imagePullPolicy: IfNotPresent
          command: ["gst-launch-1.0", "-e", "videotestsrc", "is-live=true",
                    "!", "video/x-raw,width=640,height=360", "!", "openh264enc", "gop-size=30",
                    "!", "h264parse", "!", "cudapoolsink", "address=/run/cudaipc/cam.h264"]
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sockets, mountPath: /run/cudaipc}
          livenessProbe:
            exec:
              command: ["cudaipc", "stat", "--max-age", "2", "/run/cudaipc/cam.h264"]
            initialDelaySeconds: 20
            timeoutSeconds: 3
        - name: send
          image: gst-cudaipc
          imagePullPolicy: IfNotPresent
          command: ["/app/crossing.sh", "send", "/run/cudaipc/cam.h264", "srt://:7001"]
          env:
            - name: SRT_PASSPHRASE
              valueFrom: {secretKeyRef: {name: camera, key: passphrase}}
          ports:
            - {containerPort: 7001, protocol: UDP}
          securityContext: *unprivileged
          volumeMounts:
            - {name: sockets, mountPath: /run/cudaipc, readOnly: true}
---
apiVersion: v1
kind: Service
metadata:
  name: camera
spec:
  selector: {app: camera}
  ports:
    - {port: 7001, protocol: UDP}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: camera-decoder
spec:
  selector:
    matchLabels: {app: camera-decoder}
  template:
    metadata:
      labels: {app: camera-decoder}
    spec:
      nodeSelector: {cudaipc: "true"}
      runtimeClassName: nvidia
      securityContext:
        runAsNonRoot: true
        runAsUser: 2001
        runAsGroup: 2001
        supplementalGroups: [2000]
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: sockets
          hostPath: {path: /run/cudaipc, type: Directory}
      # It has no liveness probe: a restart would not bring back a camera that is down.
      containers:
        - name: decode
          image: gst-cudaipc
          imagePullPolicy: IfNotPresent
          command: ["cudaipc", "publish", "/run/cudaipc",
                    "cam=srt://camera:7001?passphrase=$(SRT_PASSPHRASE)"]
          env:
            - name: SRT_PASSPHRASE
              valueFrom: {secretKeyRef: {name: camera, key: passphrase}}
          resources:
            limits: {nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sockets, mountPath: /run/cudaipc}
---
# These ask for no GPU, and get the frames in host memory.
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
        runAsUser: 2002
        runAsGroup: 2002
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
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sockets, mountPath: /run/cudaipc, readOnly: true}
