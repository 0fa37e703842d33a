apiVersion: 1

providers:
  - name: streameval
    type: file
    options:
      path: $STREAMEVAL_DASHBOARDS  # the folder that holds the output of `streameval dashboard`
