# One pod, two containers, one GPU. Both name the same resource claim, so they get the same GPU
# however many the node has. Needs Kubernetes 1.34 and NVIDIA's DRA driver.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: one-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
---
apiVersion: v1
kind: Pod
metadata:
  name: camera
spec:
  securityContext:
    runAsNonRoot: true
    # The kubelet creates the emptyDir, setgid and in this group, and adds the group to both users.
    fsGroup: 2000
    # For Podman, which ignores fsGroup.
    supplementalGroups: [2000]
    seccompProfile: {type: RuntimeDefault}
  resourceClaims:
    - {name: gpu, resourceClaimTemplateName: one-gpu}
  volumes:
    - {name: sockets, emptyDir: {}}
  # The image's STOPSIGNAL makes the runtime stop both with SIGINT.
  containers:
    - name: producer
      image: gst-cudaipc
      imagePullPolicy: IfNotPresent
      # A test pattern. For real cameras, write "door=rtsp://...", or use --from.
      command: ["cudaipc", "publish", "/run/cudaipc",
                "cam=testbin://video,is-live=true,caps=[video/x-raw,format=RGB,width=640,height=360]"]
      securityContext:
        runAsUser: 2001
        runAsGroup: 2001
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      resources:
        claims: [{name: gpu}]
      volumeMounts:
        - {name: sockets, mountPath: /run/cudaipc}
      livenessProbe:
        exec:
          command: ["cudaipc", "stat", "--max-age", "2", "/run/cudaipc/cam"]
        initialDelaySeconds: 20
        timeoutSeconds: 3
    - name: consumer
      image: gst-cudaipc
      imagePullPolicy: IfNotPresent
      command: ["python3", "/app/watch.py", "/run/cudaipc/cam"]
      securityContext:
        runAsUser: 2002
        runAsGroup: 2002
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      resources:
        claims: [{name: gpu}]
      volumeMounts:
        - {name: sockets, mountPath: /run/cudaipc, readOnly: true}
