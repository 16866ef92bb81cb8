# A cluster for the Dask operator. It needs the secrets texstore-tls and texstore-s3 (see docs/cluster.md),
# and both `image` lines changed to where you pushed the image.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: texstore
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: &unprivileged
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: texstore:local
          args: [dask, scheduler, --protocol, tls, --dashboard-address, ":8787"]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          # No liveness probe: the scheduler does not answer while it takes in a large graph.
          startupProbe:
            httpGet: {port: http-dashboard, path: /health}
            periodSeconds: 2
            failureThreshold: 60
          resources:
            requests: {cpu: "1", memory: 8Gi}
            limits: {memory: 8Gi}
          securityContext: &confined
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: tls, mountPath: /etc/dask, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: tls
          secret:
            secretName: texstore-tls
            defaultMode: 288 # 0440
            items: [{key: scheduler.yaml, path: tls.yaml}]
        - {name: scratch, emptyDir: {}}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: texstore
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      securityContext: *unprivileged
      containers:
        - name: worker
          image: texstore:local
          args:
            - dask
            - worker
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=2
            - --memory-limit=4GiB
            - --dashboard-address=127.0.0.1:0
          env:
            # Left alone, the operator would set a tcp:// address.
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://texstore-scheduler:8786"}
          envFrom:
            - secretRef: {name: texstore-s3}
          resources:
            requests: {cpu: "2", memory: 4608Mi}
            limits: {memory: 4608Mi}
          securityContext: *confined
          volumeMounts: *mounts
      volumes:
        - name: tls
          secret:
            secretName: texstore-tls
            defaultMode: 288 # 0440
            items: [{key: worker.yaml, path: tls.yaml}]
        - {name: scratch, emptyDir: {}}
