# Two spares of the standard machine, and thirty around a Monday class.
apiVersion: labyard.dev/v1
kind: LabPool
metadata:
  name: standard
spec:
  size: 2
  windows:
    - {start: "2027-01-11T08:40:00+09:00", end: "2027-01-11T09:15:00+09:00", size: 30}
