add_executable(bench-scan scan.c)
target_link_libraries(bench-scan PRIVATE sandbox)
set_target_properties(bench-scan PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/paddock ENABLE_EXPORTS ON)
