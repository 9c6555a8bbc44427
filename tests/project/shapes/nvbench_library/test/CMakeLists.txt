add_executable(prims.test.difference test_difference.cu)
target_link_libraries(prims.test.difference PRIVATE prims)
