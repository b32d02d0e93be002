cmake_minimum_required(VERSION 3.25)
if(POLICY CMP0177)
  cmake_policy(SET CMP0177 NEW)
endif()
project(paddock VERSION 0.2.0 LANGUAGES C)

option(PADDOCK_TESTS "Build the C unit tests and benchmarks" OFF)
option(PADDOCK_SANITIZE "Build with ASan and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow -Wno-unused-parameter -Wno-missing-field-initializers
                    -fstack-protector-strong)
add_compile_definitions(_GNU_SOURCE PADDOCK_VERSION="${PROJECT_VERSION}")
# Symbols are bound at the start, or each cell would look up those that its zygote never called.
add_link_options(LINKER:--as-needed LINKER:-z,now)
include_directories(${PROJECT_SOURCE_DIR})
if(PADDOCK_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

include(cmake/dependencies.cmake)
include(cmake/generated.cmake)

# One library per folder. What each links to is what it may use.
function(paddock_library name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

paddock_library(base base PkgConfig::crypto Threads::Threads m ${CMAKE_DL_LIBS})
paddock_library(schemas schemas base PkgConfig::msgpack)
paddock_library(queue queue schemas PkgConfig::hiredis PkgConfig::ssl)
paddock_library(policies worker/policies schemas PkgConfig::jansson)
paddock_library(confine worker/confine schemas PkgConfig::seccomp)
paddock_library(frames worker/frames queue)
paddock_library(supervisor worker/supervisor frames policies confine)
paddock_library(sandbox worker/sandbox policies confine embedded_python)
paddock_library(cli cli supervisor)
target_include_directories(base SYSTEM PRIVATE ${microhttpd_INCLUDE_DIRS}) # base/http.c loads it at run time
target_sources(base PRIVATE ${embedded_source})
target_sources(cli PRIVATE ${commands_source})

# The build tree has the shape of an installed one: see base/paths.h.
add_executable(paddock cli/main.c)
target_link_libraries(paddock PRIVATE cli)
set_target_properties(paddock PROPERTIES RUNTIME_OUTPUT_DIRECTORY bin)

add_executable(paddock-zygote worker/sandbox/main.c)
target_link_libraries(paddock-zygote PRIVATE sandbox)
set_target_properties(paddock-zygote PROPERTIES RUNTIME_OUTPUT_DIRECTORY lib/paddock)
target_link_options(paddock-zygote PRIVATE LINKER:--dynamic-list=${PROJECT_SOURCE_DIR}/worker/sandbox/exports.list)

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/paddock/python)
foreach(package client/paddock worker/sandbox/paddock_cell)
  cmake_path(GET package FILENAME name)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${package} ${PROJECT_BINARY_DIR}/lib/paddock/python/${name} SYMBOLIC)
endforeach()

include(cmake/install.cmake)

if(PADDOCK_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
