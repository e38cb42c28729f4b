apiVersion: apps/v1
kind: Deployment
metadata:
  name: lutd
spec:
  template:
    spec:
      initContainers:
        - name: metrics
          image: lutd
          restartPolicy: Always # So it runs beside the daemon, and outlasts its draining.
          command:
            - socat
            - -T60
            - TCP-LISTEN:9471,fork,reuseaddr,max-children=8
            - TCP:127.0.0.1:9470
          ports:
            - name: metrics
              containerPort: 9471
          resources:
            requests:
              cpu: 10m
            limits:
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
