find_program(BPF_CLANG NAMES clang-19 clang REQUIRED)
find_program(BPFTOOL bpftool PATHS /usr/sbin /sbin REQUIRED)

# tests/ and the linter compile these sources with the same flags.
set(flags -target bpf -mcpu=v3 -O2 -g -Wall -Wextra -Werror -Wno-unused-parameter
          -I${PROJECT_SOURCE_DIR} -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
          -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= -fdebug-compilation-dir=.)
string(REPLACE ";" "\n" flag_lines "${flags}")
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/compile_flags.txt "${flag_lines}\n")
set(BPF_FLAGS ${flags} CACHE INTERNAL "")

# For each NAME.bpf.c in the caller's folder FOLDER, makes the header FOLDER/NAME.skel.h.
function(add_bpf_skeletons target)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(generated ${PROJECT_BINARY_DIR}/generated/${folder})
  file(MAKE_DIRECTORY ${generated})
  foreach(name ${ARGN})
    add_custom_command(
      OUTPUT ${generated}/${name}.skel.h
      COMMAND ${BPF_CLANG} ${BPF_FLAGS} -MD -MT ${generated}/${name}.skel.h -MF ${name}.d
              -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.bpf.c -o ${name}.debug.o
      COMMAND ${BPFTOOL} gen object ${name}.bpf.o ${name}.debug.o
      COMMAND ${BPFTOOL} gen skeleton ${name}.bpf.o name ${name}_bpf > ${name}.skel.h
      COMMAND ${CMAKE_COMMAND} -E rename ${name}.skel.h ${generated}/${name}.skel.h
      DEPENDS ${name}.bpf.c
      DEPFILE ${CMAKE_CURRENT_BINARY_DIR}/${name}.d
      COMMENT "Building the BPF skeleton ${name}")
    list(APPEND skeletons ${generated}/${name}.skel.h)
  endforeach()
  add_custom_target(${target} DEPENDS ${skeletons})
endfunction()

add_bpf_skeletons(bpf-objects egress process lsm gate)
add_library(bpf-skeletons INTERFACE)
add_dependencies(bpf-skeletons bpf-objects)
