apiVersion: v1
kind: Service
metadata: {name: shop, namespace: store}
spec:
  selector: {app: shop}
  ports:
    - {name: http, port: 80, targetPort: http}
---
# cart and stock are aliases: DNS sends their callers to the mesh gateway, which goes by the selector and the ports.
apiVersion: v1
kind: Service
metadata: {name: cart, namespace: store}
spec:
  type: ExternalName
  externalName: rollout-xds-gateway-mesh.rollout-xds.svc.cluster.local
  selector: {app: cart}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: v1
kind: Service
metadata: {name: stock, namespace: store}
spec:
  type: ExternalName
  externalName: rollout-xds-gateway-mesh.rollout-xds.svc.cluster.local
  selector: {app: stock}
  ports:
    - {name: grpc, port: 9090, targetPort: grpc}
