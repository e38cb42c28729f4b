find_package(SQLite3 REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
add_library(lutd_store STATIC
  data_folder.cc
  database.cc
  manifest.cc
  memory_store.cc
  repair.cc
  sqlite_store.cc
  version_record.cc)
target_link_libraries(lutd_store
  PUBLIC lutd_common PRIVATE SQLite::SQLite3 nlohmann_json::nlohmann_json)
