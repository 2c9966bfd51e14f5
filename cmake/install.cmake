# What `cmake --install` puts in place. Nothing records the prefix, so the whole tree can be moved.
#
# The component "runtime" is all that the command needs, "development" is for C and C++, and "rust" is the crate.
include(CMakePackageConfigHelpers)

# Not lib64 or a multiarch folder: the command and the library look for each other in ../lib and ../bin.
install(TARGETS heaptide reader RUNTIME DESTINATION bin COMPONENT runtime LIBRARY DESTINATION lib COMPONENT runtime)
install(TARGETS agent EXPORT heaptide LIBRARY DESTINATION lib COMPONENT runtime INCLUDES DESTINATION include)

set_target_properties(agent PROPERTIES EXPORT_NAME heaptide)
configure_file(cmake/heaptide.pc.in heaptide.pc @ONLY)
write_basic_package_version_file(heaptide-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES include/heaptide.h DESTINATION include COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/heaptide.pc DESTINATION lib/pkgconfig COMPONENT development)
install(EXPORT heaptide NAMESPACE heaptide:: FILE heaptide-config.cmake DESTINATION lib/cmake/heaptide
        COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/heaptide-config-version.cmake DESTINATION lib/cmake/heaptide COMPONENT development)
install(DIRECTORY examples/c examples/cpp DESTINATION share/heaptide/examples COMPONENT development)

# The crate compiles the agent itself, so it comes with those sources, laid out as they are here.
install(DIRECTORY rust include DESTINATION share/heaptide COMPONENT rust PATTERN target EXCLUDE)
install(DIRECTORY src/agent src/api src/arch src/base src/exec src/ledger src/stack DESTINATION share/heaptide/src
        COMPONENT rust)
install(FILES src/reader/names.h DESTINATION share/heaptide/src/reader COMPONENT rust)
install(DIRECTORY examples/rust DESTINATION share/heaptide/examples COMPONENT rust PATTERN target EXCLUDE)
