# A session's phase and reason for what is observed of it. The start began at second 0, and its deadline is at 900.
#
# vm        KubeVirt's printableStatus; Ready is Running with a passing probe
# unready   the reason of its condition Ready
# instance  the UID of the running instance
# guest     what its agent has said: Downloading, Released, Leaking, NoCanary, Provisioned, SetUp or Failed, at second 0
# lab       the Lab's spec, or Missing
- {name: KubeVirt is starting it, vm: Starting, expect: Starting Starting}
- {name: no node fits, vm: ErrorUnschedulable, instance: a, expect: Starting Unschedulable}
- {name: the agent is silent, vm: Running, instance: a, expect: Starting Booting}
- {name: the probe alone is not enough, vm: Ready, instance: a, expect: Starting Booting}
- {name: a stage runs, vm: Running, instance: a, guest: Downloading, expect: Provisioning Provisioning}
- {name: the downloads are done, vm: Running, instance: a, guest: Released, expect: Provisioning ClosingNetwork}
- {name: the guest leaks, vm: Ready, instance: a, guest: Leaking, expect: Provisioning PolicyNotEnforced}
- {name: a stage fails, vm: Running, instance: a, guest: Failed, expect: Failed ImagesStageFailed}
- {name: a paused guest's word is stale, vm: Paused, instance: a, guest: Provisioned, expect: Starting Paused}
- {name: the probe has not started, now: 29, vm: Running, instance: a, guest: Provisioned, expect: Ready Ready}
- {name: the probe never passes, now: 30, vm: Running, instance: a, guest: Provisioned, expect: Provisioning Provisioning}
- {name: all is done, vm: Ready, instance: a, guest: Provisioned, expect: Ready Ready}
- {name: a write is refused, vm: Ready, instance: a, guest: Provisioned, refused: true, expect: Starting WriteRefused}

- {name: setup runs, vm: Ready, instance: a, guest: Provisioned, lab: {setup: "true"}, expect: Provisioning RunningSetup}
- {name: setup has run, vm: Ready, instance: a, guest: SetUp, lab: {setup: "true"}, expect: Ready Ready}
- {name: a tool is missing, vm: Ready, instance: a, guest: Provisioned, lab: {requires: [Docker]}, expect: Failed MissingTool}
- {name: the Lab is gone, vm: Ready, instance: a, guest: Provisioned, lab: Missing, expect: Provisioning LabNotFound}
- name: a machine in use needs no Lab
  status: {inUse: true}
  vm: Ready
  instance: a
  guest: Provisioned
  lab: Missing
  expect: Ready Ready
- name: a used disk gets no setup
  status: {inUse: true, readyDisk: disk}
  disk: disk
  vm: Ready
  instance: a
  guest: Provisioned
  lab: {setup: "true"}
  expect: Ready Ready

- {name: a slow start runs out of time, now: 900, vm: Running, instance: a, expect: Failed StartDeadlineExceeded}
- {name: a named cause outlasts the deadline, now: 900, vm: ErrImagePull, instance: a, expect: Failed ImagePullFailed}
- {name: a late guest that is ready is ready, now: 900, vm: Ready, instance: a, guest: Provisioned, expect: Ready Ready}

- {name: a ready guest needs no report, status: &ready {inUse: true, readyGuest: a}, now: 5000, vm: Ready, instance: a, expect: Ready Ready}
- {name: it stops answering, status: *ready, now: 5000, vm: Running, instance: a, expect: Starting AgentUnreachable}
- {name: it is paused, status: *ready, now: 5000, vm: Paused, instance: a, expect: Starting Paused}
- {name: its pod is evicted, status: *ready, now: 5000, vm: Running, unready: PodTerminating, instance: a, expect: Starting GuestLost}
- {name: its instance is gone, status: *ready, now: 5000, vm: Ready, expect: Starting GuestLost}
- {name: its instance is another, status: *ready, now: 5000, vm: Ready, instance: b, expect: Starting GuestLost}
- {name: its Service stays deleted, status: *ready, vm: Ready, instance: a, unreachable: true, expect: Starting Drifted}
- {name: it is stopped, status: *ready, vm: Stopped, stopped: true, expect: Stopped Stopped}
- {name: its instance is still going, status: *ready, vm: Stopping, instance: a, stopped: true, expect: Pending Stopping}

# error     a request failed: Passing, or Lasting
# back      the second at which the operator came back from an outage
- {name: a request fails once, vm: Starting, error: Passing, expect: Starting Starting}
- {name: a request keeps failing, vm: Starting, error: Lasting, expect: Starting ApiError}
- {name: an error outlasts the deadline, now: 900, vm: Starting, error: Lasting, expect: Failed ApiError}
- {name: an error may have left egress open, vm: Running, instance: a, guest: Failed, error: Passing, expect: Starting Starting}
- {name: an error takes no working machine away, status: *ready, vm: Ready, instance: a, error: Lasting, expect: Ready Ready}
- {name: an outage outlasts the deadline, now: 2000, back: 1990, vm: Running, instance: a, expect: Starting Booting}
- {name: the canary is out of reach, vm: Running, instance: a, guest: NoCanary, expect: Provisioning CanaryUnreachable}
