find_package(PostgreSQL REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
add_library(lutd_store STATIC
  data_folder.cc
  manifest.cc
  memory_store.cc
  postgres_database.cc
  postgres_store.cc
  repair.cc
  sql_store.cc
  sqlite_database.cc
  sqlite_store.cc
  version_record.cc)
target_link_libraries(lutd_store
  PUBLIC lutd_common PRIVATE PostgreSQL::PostgreSQL SQLite::SQLite3 nlohmann_json::nlohmann_json)
