add_library(lutd_common STATIC checks.cc errors.cc lookup_checks.cc names.cc schemas.cc tensor.cc)
target_include_directories(lutd_common PUBLIC include)
target_link_libraries(lutd_common PUBLIC absl::cord absl::status absl::statusor absl::strings ZLIB::ZLIB)
