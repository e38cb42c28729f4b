// lutctl's command line.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <iostream>
#include <optional>

#include "absl/strings/match.h"
#include "client/lutctl/commands.h"
#include "common/quote.h"

namespace lutd {
namespace {

constexpr int kUsageExitStatus = 2;

template <class T>
std::optional<T> ParseInteger(std::string_view text) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

template <class T>
std::optional<Tensor> ParseAll(const std::vector<std::string>& words) {
  std::vector<T> values;
  for (const std::string& word : words) {
    const std::optional<T> value = ParseInteger<T>(word);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  const TensorView view = ViewOf(values);
  return Tensor{view.spec, {view.bytes.begin(), view.bytes.end()}};
}

Tensor ParseIndices(const std::vector<std::string>& words) {
  if (std::optional<Tensor> indices = ParseAll<int64_t>(words)) return *indices;
  if (std::optional<Tensor> indices = ParseAll<uint64_t>(words)) return *indices;
  for (const std::string& word : words) {
    if (ParseInteger<int64_t>(word) || ParseInteger<uint64_t>(word)) continue;
    throw CLI::ValidationError(Quote(word) + " is not a 64-bit integer; for a file, use -i FILE");
  }
  throw CLI::ValidationError("no 64-bit type holds both negative indices and those past 2^63");
}

// From NAME=FILE, or from a bare FILE, which gives its stem as the name.
TableFile ParseTableFile(const std::string& word) {
  const size_t equals = word.find('=');
  if (equals == std::string::npos || word.find('/') < equals) {
    return {std::filesystem::path(word).stem(), word};
  }
  return {word.substr(0, equals), word.substr(equals + 1)};
}

Conditions ParseConditions(const std::vector<std::string>& words,
                           const std::vector<std::string>& changed) {
  Conditions conditions;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    const auto generation = ParseInteger<uint64_t>(word.substr(equals + 1));
    if (equals == std::string::npos || !generation) {
      throw CLI::ValidationError("--if-generation", Quote(word) + " is not NAME=N");
    }
    if (std::ranges::find(changed, name) == changed.end()) {
      throw CLI::ValidationError("--if-generation", "this command does not change " + Quote(name));
    }
    if (!conditions.emplace(name, *generation).second) {
      throw CLI::ValidationError("--if-generation", Quote(name) + " is given twice");
    }
  }
  return conditions;
}

// Parsing leaves the chosen command in `run_`.
class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(0, 1);  // So that a word that is no command is named in the error.
    app_.fallthrough();
    app_.add_option("--server", server_, "HOST:PORT or unix:PATH [127.0.0.1:7470]")
        ->envname("LUTD_SERVER")
        ->type_name("ADDR");
    AddPut();
    AddGet();
    AddGather();
    AddRemove();
    AddReport("list", "List the tables, and where each is placed", ListCommand);
    AddReport("status", "Describe the daemon, and count what it has done", StatusCommand);
  }

  int Run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      if (!run_) throw CLI::RequiredError("A command");
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? EXIT_SUCCESS : kUsageExitStatus;
    }
    absl::Status status = run_(Client(server_));
    if (!std::cout.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
    if (status.ok()) return EXIT_SUCCESS;
    std::cerr << "lutctl: " << absl::StatusCodeToString(status.code()) << ": ";
    if (absl::IsUnavailable(status)) std::cerr << "lutd at " << Quote(server_) << ": ";
    std::cerr << status.message() << '\n';
    return EXIT_FAILURE;
  }

 private:
  CLI::App& AddCommand(const std::string& name, const std::string& help,
                       const std::string& example) {
    return *app_.add_subcommand(name, help)->footer("Example:\n  lutctl " + name + " " + example);
  }

  void AddConditions(CLI::App& command) {
    command
        .add_option("--if-generation", conditions_,
                    "Fail unless the table's last change was generation N; 0 means absent")
        ->type_name("NAME=N")
        ->allow_extra_args(false);
  }

  void AddOutput(CLI::App& command) {
    command.add_option("-o,--output", output_, "A .npy file; without it, rows are printed")
        ->type_name("FILE")
        ->check([](const std::string& path) {
          return absl::EndsWithIgnoreCase(path, ".npy") ? "" : Quote(path) + " must end in .npy";
        });
  }

  void AddPut() {
    CLI::App& put = AddCommand("put", "Create or replace tables, all in one transaction",
                               "palette=palette.npy gamma.npy --if-generation palette=7");
    put.add_option("tables", words_, "A .npy file; a bare FILE is named after itself")
        ->type_name("[NAME=]FILE")
        ->required();
    AddConditions(put);
    put.callback([this] {
      std::vector<TableFile> files;
      std::vector<std::string> names;
      names.reserve(words_.size());
      for (const std::string& word : words_) {
        names.push_back(files.emplace_back(ParseTableFile(word)).name);
      }
      run_ = [files, conditions = ParseConditions(conditions_, names)](const Client& client) {
        return PutCommand(client, files, conditions);
      };
    });
  }

  void AddGet() {
    CLI::App& get = AddCommand("get", "Read a table back", "palette -o palette.npy");
    get.add_option("table", name_)->type_name("NAME")->required();
    AddOutput(get);
    get.callback([this] {
      run_ = [this](const Client& client) { return GetCommand(client, name_, output_); };
    });
  }

  void AddGather() {
    static const std::map<std::string, GatherMode> kModes = {{"raise", GatherMode::kRaise},
                                                             {"wrap", GatherMode::kWrap},
                                                             {"clip", GatherMode::kClip},
                                                             {"fill", GatherMode::kFill}};
    CLI::App& gather = AddCommand("gather", "Look up one row for each index", "palette 0 17 -1");
    gather.add_option("table", name_)->type_name("NAME")->required();
    CLI::Option* indices = gather.add_option("indices", words_)->type_name("INDEX");
    gather.add_option("-i,--input", input_, "A .npy file of indices, of any shape")
        ->type_name("FILE")
        ->excludes(indices);
    gather.add_option("--mode", mode_, "What an index outside the table does [raise]")
        ->check(CLI::IsMember(kModes));
    AddOutput(gather);
    gather.callback([this] {
      if (words_.empty() && !input_) throw CLI::RequiredError("INDEX... or -i FILE");
      run_ = [this, parsed = ParseIndices(words_)](const Client& client) {
        return GatherCommand(client, {name_, parsed, input_, output_, kModes.at(mode_)});
      };
    });
  }

  void AddRemove() {
    CLI::App& rm = AddCommand("rm", "Delete tables, all in one transaction", "palette");
    rm.add_option("tables", words_)->type_name("NAME")->required();
    AddConditions(rm);
    rm.callback([this] {
      run_ = [this, conditions = ParseConditions(conditions_, words_)](const Client& client) {
        return RemoveCommand(client, words_, conditions);
      };
    });
  }

  void AddReport(const std::string& name, const std::string& help,
                 absl::Status (*report)(const Client&, bool)) {
    CLI::App& command = AddCommand(name, help, "--json");
    command.add_flag("--json", json_, "Print JSON");
    command.callback([this, report] {
      run_ = [this, report](const Client& client) { return report(client, json_); };
    });
  }

  CLI::App app_{"Manages the tables of a lutd daemon, and looks rows up in them.", "lutctl"};
  std::function<absl::Status(const Client&)> run_;

  std::string server_ = "127.0.0.1:7470";
  std::string name_;
  std::vector<std::string> words_;
  std::vector<std::string> conditions_;
  std::optional<std::string> input_;
  std::optional<std::string> output_;
  std::string mode_ = "raise";
  bool json_ = false;
};

}  // namespace
}  // namespace lutd

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  return lutd::CommandLine().Run(argc, argv);
}
