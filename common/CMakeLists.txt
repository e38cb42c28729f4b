add_library(lutd_common STATIC checks.cc lookup_checks.cc quote.cc)
target_link_libraries(lutd_common PUBLIC lutd_core absl::status absl::statusor absl::strings ZLIB::ZLIB)
