apiVersion: v1
kind: Service
metadata:
  name: lutd
spec:
  # The name resolves to every ready replica, so that a client can spread its calls over them.
  clusterIP: None
  selector:
    app.kubernetes.io/name: lutd
  ports:
    - name: grpc
      port: 7470
