cmake_minimum_required(VERSION 3.20)
project(corpoclaw VERSION 0.1.0 LANGUAGES C)

option(CORPOCLAW_UNIT_TESTS "Build the unit tests, and all that they link, under ASan and UBSan" OFF)
option(CORPOCLAW_FUZZ "Build the libFuzzer targets (needs clang and lld)" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE CORPOCLAW_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Werror -Wshadow -Wformat=2 -Wvla -Wmissing-prototypes
                    -fstack-protector-strong -fstack-clash-protection
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
add_link_options(LINKER:-z,relro,-z,now,--as-needed)
# The packages' SBOM is made from the linker's own account of each program.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/link-maps)
if(CORPOCLAW_FUZZ)
  # Nothing is packaged from here, and each fuzzer links in a third of the time.
  add_link_options(-fuse-ld=lld)
else()
  foreach(kind EXE MODULE SHARED)
    string(APPEND CMAKE_${kind}_LINKER_FLAGS " \"-Wl,-Map=${PROJECT_BINARY_DIR}/link-maps\"")
  endforeach()
endif()
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)

if(CORPOCLAW_UNIT_TESTS OR CORPOCLAW_FUZZ)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
else()
  add_compile_definitions($<$<NOT:$<CONFIG:Debug>>:_FORTIFY_SOURCE=2>)
endif()
if(CORPOCLAW_UNIT_TESTS AND CORPOCLAW_FUZZ)
  # For one short run of each, the optimizer costs more time than it saves.
  add_compile_options(-O0)
endif()
if(CORPOCLAW_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link -g1)
endif()

# The build tree has the layout of an installation, so the program finds its parts the same way.
set(CORPOCLAW_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(CORPOCLAW_LIB_DIR ${PROJECT_BINARY_DIR}/lib/corpoclaw)
set(CORPOCLAW_SHARE_DIR ${PROJECT_BINARY_DIR}/share/corpoclaw)

find_package(PkgConfig REQUIRED)

foreach(folder base schemas wire cri evidence attestation keys sinks policy-compiler bpf plugins
               agent deploy tests)
  add_subdirectory(${folder})
endforeach()
