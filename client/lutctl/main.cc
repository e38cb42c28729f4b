// lutctl's command line.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/formats/formats.h"
#include "client/formats/numbers.h"
#include "client/lutctl/commands.h"
#include "client/lutctl/load/flags.h"
#include "client/lutctl/progress_bar.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/read_file.h"
#include "lutd/limits.h"

namespace lutd::lutctl {
namespace {

constexpr int kUsageExitStatus = 2;

using Command = absl::Status (*)(const Client&, const Arguments&);

template <class T>
using Choices = std::vector<std::pair<std::string, T>>;

void OrUsageError(const absl::Status& status) {
  if (!status.ok()) throw CLI::ValidationError(std::string(status.message()));
}

template <class T>
T OrUsageError(absl::StatusOr<T> result) {
  OrUsageError(result.status());
  return *std::move(result);
}

Choices<DType> DTypesWhere(bool (*wanted)(DType)) {
  Choices<DType> choices;
  for (auto i = static_cast<int>(DType::kBool); i <= static_cast<int>(DType::kRecord); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (wanted(dtype)) choices.emplace_back(NameOf(dtype), dtype);
  }
  return choices;
}

template <class T>
void AddChoice(CLI::App& command, const std::string& flag, auto& into, const Choices<T>& choices,
               const std::string& help) {
  const std::string names = absl::StrJoin(
      choices, ", ", [](std::string* text, const auto& choice) { *text += choice.first; });
  const auto choose = [=, &into](const std::string& word) {
    const auto choice = std::ranges::find(choices, word, &Choices<T>::value_type::first);
    if (choice == choices.end())
      throw CLI::ValidationError(flag, Quote(word) + " is not one of " + names);
    into = choice->second;
  };
  command.add_option_function<std::string>(flag, choose, help + ": " + names)->type_name("WORD");
}

// Defines the commands and their options, parses them, and runs the command that was chosen.
class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(0, 1);  // With a minimum of 0, the error names an unknown command.
    app_.fallthrough();
    app_.set_version_flag("--version", "lutctl " LUTD_VERSION);
    app_.add_option("--server", arguments_.server, "HOST:PORT or unix:PATH [127.0.0.1:7470]")
        ->envname("LUTD_SERVER")
        ->type_name("ADDR");
    AddAccess();
    app_.footer("Files are " + std::string(formats::kExtensions) +
                ".\nFILE#TENSOR picks a tensor of a .safetensors file.\n"
                "lutctl COMMAND --help has the command's options and an example.");
    AddPut();
    AddLookup("get", GetCommand, "Read a table back", "palette -o palette.npy");
    AddGather();
    AddPool();
    AddInterp();
    AddPatch();
    AddRollback();
    AddRemove();
    AddTable(AddReport("history", HistoryCommand,
                       "List the versions that a table can be rolled back to", "palette"));
    AddReport("watch", WatchCommand, "Print the tables, and then each change, until interrupted",
              "palette --json")
        .add_option("tables", arguments_.names, "By default, all")
        ->type_name("NAME");
    AddReport("list", ListCommand, "List the tables, and where each is placed", "--json");
    AddReport("status", StatusCommand, "Describe the daemon, and count what it has done", "--json");
    AddCommand("health", HealthCommand, "Succeed if the daemon is serving; needs no token",
               "--server gpu1:7470 --tls");
    AddBench();
  }

  int Run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      if (run_ == nullptr) throw CLI::RequiredError("A command");
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? EXIT_SUCCESS : kUsageExitStatus;
    }
    absl::Status status = RunCommand();
    if (!std::cout.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
    if (status.ok()) return EXIT_SUCCESS;
    std::cerr << "lutctl: " << absl::StatusCodeToString(status.code()) << ": ";
    if (absl::IsUnavailable(status)) std::cerr << "lutd at " << Quote(arguments_.server) << ": ";
    std::cerr << status.message() << '\n';
    return EXIT_FAILURE;
  }

 private:
  absl::Status RunCommand() {
    LUTD_RETURN_IF_ERROR(SetAccess(arguments_.client_options));
    ClientOptions options = arguments_.client_options;
    ProgressBar bar;
    options.on_progress = [&](uint64_t done, uint64_t total) { bar.Update(done, total); };
    return run_(Client(arguments_.server, options), arguments_);
  }

  // The token comes from its file or from LUTD_TOKEN. No flag takes it, since `ps` would show it.
  absl::Status SetAccess(ClientOptions& options) const {
    if (use_tls_ || !(tls_.ca_file + tls_.cert_file + tls_.key_file + tls_.server_name).empty()) {
      options.tls = tls_;
    }
    const char* const token = std::getenv("LUTD_TOKEN");
    if (token_file_) {
      LUTD_ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(*token_file_));
      options.token =
          std::string(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xef\xbb\xbf")));
    } else if (token != nullptr && *token != '\0') {
      options.token = token;
    }
    return absl::OkStatus();
  }

  void AddAccess() {
    const auto add_file = [&](const char* flag, std::string& into, const char* variable,
                              const char* help) {
      app_.add_option(flag, into, help)->envname(variable)->type_name("FILE");
    };
    app_.add_flag("--tls", use_tls_, "Use TLS; the other --tls flags imply it");
    add_file("--tls-ca", tls_.ca_file, "LUTD_TLS_CA", "Whom to trust [those that the system does]");
    add_file("--tls-cert", tls_.cert_file, "LUTD_TLS_CERT", "This client's certificate");
    add_file("--tls-key", tls_.key_file, "LUTD_TLS_KEY", "Its key");
    app_.add_option("--tls-server-name", tls_.server_name,
                    "What the daemon's certificate must name [the host]")
        ->type_name("HOST");
    AddFile(app_, "--token-file", token_file_, "Holds a bearer token [the variable LUTD_TOKEN]");
  }

  CLI::App& AddCommand(const std::string& name, Command run, const std::string& help,
                       const std::string& example) {
    return *app_.add_subcommand(name, help)
                ->footer("Example:\n  lutctl " + name + " " + example)
                ->preparse_callback([this, run](size_t) { run_ = run; });
  }

  CLI::App& AddTable(CLI::App& command) {
    command.add_option("table", arguments_.table)->type_name("NAME")->required();
    return command;
  }

  CLI::App& AddReport(const std::string& name, Command run, const std::string& help,
                      const std::string& example) {
    CLI::App& command = AddCommand(name, run, help, example);
    command.add_flag("--json", arguments_.json, "Print JSON");
    return command;
  }

  // Adds a command that changes one table.
  CLI::App& AddChange(const std::string& name, Command run, const std::string& help,
                      const std::string& example) {
    CLI::App& command = AddTable(AddCommand(name, run, help, example));
    AddConditions(command);
    return *command.callback([this] { ParseConditionsOn({arguments_.table}); });
  }

  void ParseConditionsOn(const std::vector<std::string>& names) {
    arguments_.conditions = OrUsageError(ParseConditions(conditions_));
    OrUsageError(CheckNamedTables(arguments_.conditions, {}, names));
  }

  // Adds a command that takes one table, and gives a tensor.
  CLI::App& AddLookup(const std::string& name, Command run, const std::string& help,
                      const std::string& example) {
    CLI::App& command = AddTable(AddCommand(name, run, help, example));
    const bool has_grid = run == GetCommand;
    const std::string extensions =
        has_grid ? formats::kExtensions : ".npy, .safetensors, .csv, .tsv or .txt";
    AddFile(command, "-o,--output", arguments_.output,
            "A " + extensions + " file; without it, rows are printed")
        ->check([=](const std::string& path) {
          const bool known = formats::FormatOf(path) &&
                             (has_grid || formats::FormatOf(path) != formats::FileFormat::kCube);
          return known ? "" : Quote(path) + " must end in " + extensions;
        });
    return command;
  }

  static CLI::Option* AddFile(CLI::App& command, const std::string& flag,
                              std::optional<std::string>& into, const std::string& help) {
    return command.add_option(flag, into, help)->type_name("FILE");
  }

  void AddConditions(CLI::App& command) {
    command
        .add_option("--if-generation", conditions_,
                    "Fail unless the table's last change was generation N; 0 means absent")
        ->type_name("NAME=N")
        ->allow_extra_args(false);
  }

  void AddPut() {
    CLI::App& put = AddCommand(
        "put", PutCommand, "Create or replace tables, all in one transaction",
        "look.cube words=model.safetensors#embed --hot words=0:4096 --if-generation look=7");
    put.add_option("tables", words_, "A bare FILE is named after itself, or after its tensors")
        ->type_name("[NAME=]FILE[#TENSOR]")
        ->required();
    AddChoice(put, "--dtype", arguments_.dtype, DTypesWhere(formats::HoldsOneNumber),
              "Convert to one of");
    put.add_option("--axes", arguments_.axes, "A text file's first N columns are grid coordinates")
        ->type_name("N")
        ->check(CLI::Range(uint64_t{0}, kMaxGridAxes).description(""));
    put.add_option("--hot", hot_,
                   "If a table does not fit on chip, keep rows FIRST to END - 1 there; "
                   "without NAME=, for each table that has no range of its own")
        ->type_name("[NAME=]FIRST:END")
        ->allow_extra_args(false);
    AddConditions(put);
    put.callback([this] {
      std::vector<TableFile>& files = arguments_.files;
      std::ranges::transform(words_, std::back_inserter(files), ParseTableFile);
      const auto is_text = [](const TableFile& file) { return formats::IsText(file.source.path); };
      if (arguments_.axes > 0 && std::ranges::none_of(files, is_text)) {
        throw CLI::ValidationError("--axes", "it is for text files, and none is given");
      }
      arguments_.conditions = OrUsageError(ParseConditions(conditions_));
      arguments_.hot = OrUsageError(ParseHotRows(hot_));
      if (const auto names = TableNames(files)) {
        OrUsageError(CheckNamedTables(arguments_.conditions, arguments_.hot, *names));
      }
    });
  }

  void AddGather() {
    using enum GatherMode;
    CLI::App& gather =
        AddLookup("gather", GatherCommand, "Look up one row for each index", "palette 0 17 -1");
    CLI::Option* indices = gather.add_option("indices", words_)->type_name("INDEX");
    AddFile(gather, "-i,--input", arguments_.input, "Indices, of any shape")->excludes(indices);
    AddChoice<GatherMode>(gather, "--mode", arguments_.mode,
                          {{"raise", kRaise}, {"wrap", kWrap}, {"clip", kClip}, {"fill", kFill}},
                          "What an index outside the table does [raise]");
    gather.callback([this] {
      if (words_.empty() && !arguments_.input) throw CLI::RequiredError("INDEX... or -i FILE");
      arguments_.indices = OrUsageError(ParseIndices(words_));
    });
  }

  void AddPool() {
    using enum Reduce;
    CLI::App& pool = AddLookup("pool", PoolCommand, "Reduce each bag of rows to one row",
                               "words -i bags.csv --reduce mean --skip-negative -o means.npy");
    AddFile(pool, "-i,--input", arguments_.input, "Indices: [bags, length], or flat with --offsets")
        ->required();
    AddFile(pool, "--offsets", arguments_.offsets, "Where each bag starts among the indices");
    AddFile(pool, "--weights", arguments_.weights, "A factor for each index of a sum");
    AddChoice<Reduce>(pool, "--reduce", arguments_.reduce,
                      {{"sum", kSum}, {"mean", kMean}, {"max", kMax}}, "How rows combine [sum]");
    pool.add_flag("--skip-negative", arguments_.skip_negative, "Leave negative indices out");
  }

  void AddInterp() {
    using enum InterpMethod;
    CLI::App& interp =
        AddLookup("interp", InterpCommand, "Interpolate between a table's entries",
                  "look -i photo.npy --scale-points --dtype uint8 --scale-result -o graded.npy");
    AddFile(interp, "-i,--input", arguments_.input,
            "Points; on a grid of 2 or 3 axes, their last axis holds the coordinates")
        ->required();
    AddChoice<InterpMethod>(
        interp, "--method", arguments_.method,
        {{"nearest", kNearest}, {"linear", kLinear}, {"tetrahedral", kTetrahedral}},
        "Which entries count [linear]");
    AddChoice(interp, "--dtype", arguments_.dtype,
              DTypesWhere([](DType dtype) { return IsInteger(dtype) || IsReal(dtype); }),
              "Of the result");
    interp.add_flag("--scale-points", arguments_.scale_points,
                    "Divide integer points by their type's largest value");
    interp.add_flag("--scale-result", arguments_.scale_result,
                    "Multiply an integer result by its type's largest value");
  }

  void AddPatch() {
    CLI::App& patch = AddChange("patch", PatchCommand, "Replace some of a table's rows",
                                "palette -i which.csv --rows colours.npy");
    AddFile(patch, "-i,--input", arguments_.input, "Indices; of equal ones, the last counts")
        ->required();
    AddFile(patch, "--rows", arguments_.rows, "A row for each; converted to the table's dtype")
        ->required();
  }

  void AddRollback() {
    const auto parse = [this](const std::string& word) {
      if (!absl::SimpleAtoi(word, &arguments_.generation) || arguments_.generation == 0) {
        throw CLI::ValidationError(Quote(word) + " is not a generation, which counts from 1");
      }
    };
    AddChange("rollback", RollbackCommand, "Bring back an earlier version of a table", "palette 7")
        .add_option_function<std::string>("generation", parse,
                                          "From its history [the one before the current]")
        ->type_name("GENERATION");
  }

  void AddRemove() {
    CLI::App& rm =
        AddCommand("rm", RemoveCommand, "Delete tables, all in one transaction", "palette");
    rm.add_option("tables", arguments_.names)->type_name("NAME")->required();
    AddConditions(rm);
    rm.callback([this] { ParseConditionsOn(arguments_.names); });
  }

  void AddBench() {
    CLI::App& bench =
        AddReport("bench", BenchCommand, "Time gathers under load, and check each row",
                  "palette --lookups 256 --clients 8 --rate 20000");
    load::AddFlags(bench, arguments_.load);
    bench.add_option("table", arguments_.load_table, "By default, a random one is put and deleted")
        ->type_name("NAME")
        ->excludes("--rows", "--row-bytes");
    bench.add_flag("--zero-copy", arguments_.zero_copy,
                   "Keep indices and rows in memory that a daemon on unix: shares");
  }

  CLI::App app_{"Manages the tables of a lutd daemon, and looks rows up in them.", "lutctl"};
  Command run_ = nullptr;
  Arguments arguments_;

  bool use_tls_ = false;
  TlsOptions tls_;
  std::optional<std::string> token_file_;
  std::vector<std::string> words_;
  std::vector<std::string> conditions_;
  std::vector<std::string> hot_;
};

}  // namespace
}  // namespace lutd::lutctl

int main(int argc, char** argv) try {
  std::ios::sync_with_stdio(false);
  return lutd::lutctl::CommandLine().Run(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "lutctl: " << error.what() << '\n';
  return EXIT_FAILURE;
}
