//! Turns a LabSession into a KubeVirt VirtualMachine.
