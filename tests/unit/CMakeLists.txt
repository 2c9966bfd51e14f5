pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# tests/test_c_units.py runs each of these.
file(GLOB UNIT_TESTS CONFIGURE_DEPENDS test_*.c)
foreach(source ${UNIT_TESTS})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE core PkgConfig::CMOCKA)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unit)
endforeach()
