# The program gets libcrypto through the stubs of on_demand.c, which come first on the link line.
# What every run needs is copied in. The last two share an object file with SHA-256's look at the
# processor.
set(copied SHA256_Init SHA256_Update SHA256_Final OPENSSL_cleanse CRYPTO_memcmp)
find_library(libcrypto_archive libcrypto.a REQUIRED)
find_library(libcrypto_shared libcrypto.so REQUIRED)

set(users agent policy-compiler keys attestation evidence)
list(TRANSFORM users REPLACE "(.+)" "$<TARGET_FILE:\\1>" OUTPUT_VARIABLE archives)
set(header ${PROJECT_BINARY_DIR}/generated/libcrypto-functions.h)
add_custom_command(
  OUTPUT ${header} DEPENDS ${users} functions.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DOBJDUMP=${CMAKE_OBJDUMP} -DLIBRARY=${libcrypto_shared}
          "-DARCHIVES=${archives}" "-DCOPIED=${copied}" -DHEADER=${header}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/functions.cmake)

add_library(libcrypto-on-demand OBJECT on_demand.c ${header})
list(TRANSFORM copied PREPEND LINKER:--undefined=)
target_link_options(libcrypto-on-demand INTERFACE ${copied})
target_link_libraries(libcrypto-on-demand INTERFACE ${libcrypto_archive})
