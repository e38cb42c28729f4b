add_executable(lutd-formats-test
  csv_layout_test.cc csv_test.cc cube_test.cc file_io_test.cc npy_test.cc numbers_test.cc
  safetensors_test.cc)
target_link_libraries(lutd-formats-test PRIVATE lutd_formats lutd_reference GTest::gtest_main)
lutd_leave_out_of_bundle(lutd-formats-test)
lutd_discover(lutd-formats-test FILTER "*")
