// The commands that report on a daemon's tables, or copy them out.
#include <sys/stat.h>
#include <unistd.h>

#include <iostream>

#include "client/lutctl/commands.h"
#include "client/lutctl/reports.h"
#include "common/macros.h"

namespace lutd::lutctl {
namespace {

bool IsStandardOutput(const std::string& path) {
  struct stat named{};
  struct stat output{};
  return stat(path.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &output) == 0 &&
         named.st_dev == output.st_dev && named.st_ino == output.st_ino;
}

}  // namespace

absl::Status HistoryCommand(const Client& client, const Arguments& arguments) {
  History history;
  LUTD_ASSIGN_OR_RETURN(history.versions, client.History(arguments.table, &history.catalog_id));
  Print(arguments, history);
  return absl::OkStatus();
}

absl::Status WatchCommand(const Client& client, const Arguments& arguments) {
  return client.Watch(arguments.names, [&](const WatchEvent& event) {
    Print(arguments, event);
    return std::cout.flush().good();
  });
}

absl::Status ListCommand(const Client& client, const Arguments& arguments) {
  LUTD_ASSIGN_OR_RETURN(const Listing listing,
                        arguments.deleted ? client.ListDeleted() : client.List());
  if (arguments.deleted && !arguments.json) {
    std::cout << DeletedToText(listing);
  } else {
    Print(arguments, listing);
  }
  return absl::OkStatus();
}

absl::Status StatusCommand(const Client& client, const Arguments& arguments) {
  LUTD_ASSIGN_OR_RETURN(const DaemonStatus status, client.Status());
  Print(arguments, status);
  return absl::OkStatus();
}

absl::Status ExportCommand(const Client& client, const Arguments& arguments) {
  LUTD_ASSIGN_OR_RETURN(const Transfer exported, client.Export(arguments.file, arguments.names));
  if (!IsStandardOutput(arguments.file)) Print(arguments, exported);
  return absl::OkStatus();
}

}  // namespace lutd::lutctl
