# Each tests/unit/test_NAME.c is one cmocka program.

pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${unit_tests})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE cli PkgConfig::cmocka)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

target_compile_definitions(test_common_cases PRIVATE COMMON_CASES="${CMAKE_CURRENT_SOURCE_DIR}/common_cases.json")
