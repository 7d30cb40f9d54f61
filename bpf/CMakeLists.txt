add_library(bpf-skeletons INTERFACE)
