# The two C files that the build writes: the table of embedded files, and the table of commands.

file(GLOB_RECURSE embedded_paths CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     queue/*.lua worker/policies/*.json cli/*.html cli/*.css cli/*.js)
set(embedded_source ${PROJECT_BINARY_DIR}/generated/embedded_files.c)
list(TRANSFORM embedded_paths PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE embedded_inputs)
add_custom_command(
  OUTPUT ${embedded_source}
  COMMAND ${CMAKE_COMMAND} "-DPATHS=${embedded_paths}" -DOUTPUT=${embedded_source} -P cmake/embed.cmake
  DEPENDS ${embedded_inputs} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Embedding data files"
  VERBATIM)

file(GLOB command_files CONFIGURE_DEPENDS cli/commands/*.c)
foreach(file ${command_files})
  cmake_path(GET file STEM name)
  string(APPEND command_declarations "extern const struct command command_${name};\n")
  string(APPEND command_entries "&command_${name}, ")
endforeach()
set(commands_source ${PROJECT_BINARY_DIR}/generated/commands.c)
file(CONFIGURE OUTPUT ${commands_source} CONTENT [[
#include "cli/command.h"
${command_declarations}
const struct command *const commands[] = {${command_entries}NULL};
]])
