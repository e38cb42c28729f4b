// lutctl's command line.
#include <sys/un.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/formats/formats.h"
#include "client/formats/numbers.h"
#include "client/lutctl/access_flags.h"
#include "client/lutctl/commands.h"
#include "client/lutctl/load/flags.h"
#include "client/lutctl/new_tables.h"
#include "client/lutctl/options.h"
#include "client/lutctl/progress_bar.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "lutd/limits.h"

namespace lutd::lutctl {
namespace {

constexpr int kUsageExitStatus = 2;

using Command = absl::Status (*)(const Client&, const Arguments&);

// Checks what no single option can.
absl::Status CheckArguments(const Arguments& arguments) {
  // gRPC writes an address that it cannot use to its log, unescaped.
  const std::string& server = arguments.server;
  const bool is_socket = server.starts_with("unix:") &&
                         server.size() < sizeof "unix:" + sizeof sockaddr_un::sun_path - 1;
  if (is_socket ? std::ranges::any_of(server, absl::ascii_iscntrl) : server != Printable(server)) {
    return Invalid("--server: ", Quote(server), " is not an address");
  }
  std::vector inputs = {arguments.input, arguments.offsets, arguments.weights, arguments.rows};
  for (const auto& [name, source] : arguments.files) {
    if (!name && source.stream != nullptr) return Invalid("standard input needs a name: NAME=-");
    inputs.emplace_back(source.path);
  }
  for (const std::string& word : FilesOf(arguments.table_flags)) inputs.emplace_back(word);
  if (std::ranges::count(inputs, std::optional<std::string>("-")) > 1) {
    return Invalid("only one file can be -, which is standard input");
  }
  std::vector<std::string> paths;
  for (const std::optional<std::string>& word : inputs) {
    if (word) paths.push_back(formats::ParseSource(*word).path);
  }
  return arguments.text.CheckFiles(paths);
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
    access_.AddTo(app_);
    app_.footer(
        "Files are .npy, .npz, .safetensors or their index.json, .cube, .csv, .tsv or .txt, and "
        "for\n"
        "interp, .png. FILE#TENSOR picks a tensor by its name, and - is standard input.\n"
        "lutctl COMMAND --help has the command's options and an example.");
    app_.failure_message([](const CLI::App* /*app*/, const CLI::Error& error) {
      return Printable(error.what()) + "\nRun with --help for more information.\n";
    });
    AddPut();
    AddGet();
    AddGather();
    AddIndices(
        AddLookup("find", FindCommand, "Give the number of each key's row, or -1 if it is absent",
                  "users 8812734411 17"),
        "KEY");
    AddIndices(
        AddLookup("isin", IsInCommand, "Give 1 for each key that the table has, and 0 for others",
                  "banned -i visits.csv --key-column user"),
        "KEY");
    AddPool();
    AddInterp();
    AddPatch();
    AddRollback();
    AddRemove();
    AddExportAndImport();
    AddTable(AddReport("history", HistoryCommand,
                       "List the versions that a table can be rolled back to", "palette"));
    AddReport("watch", WatchCommand, "Print the tables, and then each change, until interrupted",
              "palette --json")
        .add_option("tables", arguments_.names, "By default, all")
        ->type_name("NAME");
    AddReport("list", ListCommand, "List the tables, and where each is placed", "--json")
        .add_flag("--deleted", arguments_.deleted, "List those that a rollback can bring back");
    AddReport("status", StatusCommand, "Describe the daemon, and count what it has done", "--json");
    AddCommand("health", HealthCommand, "Succeed if the daemon is serving; needs no token",
               "--server gpu1:7470 --tls");
    AddBench();
  }

  int Run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      if (run_ == nullptr) throw CLI::RequiredError("A command");
      OrUsageError(CheckArguments(arguments_));
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? EXIT_SUCCESS : kUsageExitStatus;
    }
    absl::Status status = RunCommand();
    if (!std::cout.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
    if (status.ok()) return EXIT_SUCCESS;
    std::cerr << "lutctl: " << absl::StatusCodeToString(status.code()) << ": ";
    if (absl::IsUnavailable(status)) std::cerr << "lutd at " << Quote(arguments_.server) << ": ";
    std::cerr << Printable(std::string(status.message()));
    // The daemon's advice names the fields of the protocol.
    if (absl::StrContains(status.message(), "no_scale_points")) {
      std::cerr << " (lutctl's --scale-points and --no-scale-points)";
    }
    std::cerr << '\n';
    return EXIT_FAILURE;
  }

 private:
  absl::Status RunCommand() {
    LUTD_RETURN_IF_ERROR(access_.ApplyTo(arguments_.client_options));
    ClientOptions options = arguments_.client_options;
    ProgressBar bar;
    options.on_progress = [&](uint64_t done, uint64_t total) { bar.Update(done, total); };
    return run_(Client(arguments_.server, options), arguments_);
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

  // Adds a command that takes conditions. Its callback must call ParseConditionsOn.
  CLI::App& AddChange(const std::string& name, Command run, const std::string& help,
                      const std::string& example) {
    CLI::App& command = AddReport(name, run, help, example);
    CLI::Option* const if_generation =
        command
            .add_option("--if-generation", conditions_,
                        "Fail unless the table's last change was generation N; 0 means absent")
            ->type_name("NAME=N")
            ->allow_extra_args(false);
    command
        .add_option("--if-catalog", arguments_.if_catalog_id,
                    "The catalog_id that --json gave with those generations; fail under another")
        ->type_name("ID")
        ->needs(if_generation)
        ->check([](const std::string& id) {
          return id.empty() || id != Printable(id) ? Quote(id) + " is not an id" : "";
        });
    return command;
  }

  void ParseConditionsOn(const std::vector<std::string>& names) {
    arguments_.conditions = OrUsageError(ParseConditions(conditions_));
    OrUsageError(CheckNamedTables(arguments_.conditions, {}, names));
  }

  // Adds a command that takes one table, and gives a tensor. It writes `own_extension` beside
  // those that suit any tensor.
  CLI::App& AddLookup(const std::string& name, Command run, const std::string& help,
                      const std::string& example, const std::string& own_extension = "") {
    CLI::App& command = AddTable(AddCommand(name, run, help, example));
    AddOutput(command, "-o,--output", arguments_.output, "; without it, rows are printed",
              own_extension);
    return command;
  }

  static void AddOutput(CLI::App& command, const std::string& flag,
                        std::optional<std::string>& into, const std::string& help,
                        const std::string& own_extension = "") {
    const std::string extensions = ".npy, .safetensors, " + own_extension +
                                   (own_extension.empty() ? "" : ", ") + ".csv, .tsv or .txt";
    AddFile(command, flag, into, "A " + extensions + " file" + help)
        ->check([=](const std::string& path) {
          const auto format = formats::FormatOf(path);
          const bool is_own = format && format == formats::FormatOf("file" + own_extension);
          const bool suits_any = formats::IsWritable(path) && format != formats::FileFormat::kCube;
          return is_own || suits_any ? "" : Quote(path) + " must end in " + extensions;
        });
  }

  void AddOutside(CLI::App& command, const std::string& help) {
    Choices<Outside> choices;
    using enum Outside;
    for (const Outside each : {kRaise, kClamp, kNan, kExtrapolate}) {
      choices.emplace_back(NameOf(each), each);
    }
    AddChoice(command, "--outside", arguments_.outside, choices, help);
  }

  void AddTextFlags(CLI::App& command) {
    for (const TextFlags::Flag& flag : TextFlags::kFlags) {
      if (command.get_name() == "interp" && std::string_view(flag.name) == "--key-column") continue;
      const auto add = [this, flag](const std::vector<std::string>& words) {
        for (const std::string& word : words) OrUsageError(arguments_.text.Add(flag.name, word));
      };
      command.add_option_function<std::vector<std::string>>(flag.name, add, flag.help)
          ->type_name(flag.value)
          ->allow_extra_args(false)
          ->group("For text files (FILE=VALUE is for one of them)");
    }
  }

  void AddDropFlags(CLI::App& command) {
    command.add_flag("--drop-grid", arguments_.drop_grid,
                     "Let a table with no grid replace one that has a grid");
    command.add_flag("--drop-keys", arguments_.drop_keys,
                     "Let a table with no keys replace one that has keys");
  }

  void AddPut() {
    CLI::App& put = AddChange(
        "put", PutCommand, "Create or replace tables, all in one transaction",
        "look.cube words=model.safetensors#embed --hot words=0:4096 --if-generation look=7");
    put.add_option("tables", words_, "A bare FILE is named after itself, or after its tensors")
        ->type_name("[NAME=]FILE[#TENSOR]");
    AddChoice(put, "--dtype", arguments_.dtype, DTypesWhere(formats::HoldsOneNumber),
              "Convert to one of");
    put.add_option("--axes", arguments_.axes,
                   "A text file's first N columns are grid coordinates; with 2, it may also be a "
                   "matrix with knots in its first column and row")
        ->type_name("N")
        ->check(CLI::Range(uint64_t{0}, kMaxGridAxes).description(""));
    put.add_option("--log", arguments_.log_axes,
                   "Interpolate in the logarithm along these axes, by heading or by number from 1")
        ->type_name("AXIS,...")
        ->delimiter(',')
        ->allow_extra_args(false);
    const auto add_per_table = [&](const char* flag, std::vector<std::string>& words,
                                   const std::string& value, const char* help) {
      put.add_option(flag, words, help)
          ->type_name("[NAME=]" + value)
          ->allow_extra_args(false)
          ->group("For each table (NAME=VALUE is for one of them)");
    };
    add_per_table("--hot", table_words_.hot, "FIRST:END",
                  "If a table does not fit on chip, keep rows FIRST to END - 1 there");
    add_per_table("--keys", table_words_.keys, "FILE",
                  "An integer for each row, by which it is looked up; with no table's FILE, a "
                  "table of keys alone");
    add_per_table("--default", table_words_.default_rows, "ROW",
                  "What an absent key gives: a FILE, numbers with commas between, or one for all");
    add_per_table("--quantize", table_words_.quantize, "int8|int4",
                  "Store a matrix of floats in 8 or 4 bits, with a scale and a bias for each row");
    add_per_table("--packed", table_words_.packed, "int8|int4",
                  "The rows are uint8 that are so quantised, as by PyTorch's prepack operators");
    AddOutside(put, "What a point outside the grid does [raise; for a .cube, clamp]");
    AddDropFlags(put);
    AddTextFlags(put);
    put.callback([this] {
      std::vector<TableFile>& files = arguments_.files;
      std::ranges::transform(words_, std::back_inserter(files), ParseTableFile);
      if (files.empty() && table_words_.keys.empty()) throw CLI::RequiredError("tables");
      if (files.empty() && arguments_.dtype) {
        throw CLI::ValidationError("--dtype", "it is for rows, and keys alone have none");
      }
      const auto is_text = [](const TableFile& file) { return formats::IsText(file.source.path); };
      if (arguments_.axes > 0 && std::ranges::none_of(files, is_text)) {
        throw CLI::ValidationError("--axes", "it is for text files, and none is given");
      }
      if (arguments_.axes == 0 && !arguments_.log_axes.empty()) {
        throw CLI::RequiresError("--log", "--axes");
      }
      arguments_.conditions = OrUsageError(ParseConditions(conditions_));
      arguments_.table_flags = OrUsageError(ParseTableFlags(table_words_));
      if (const auto names = TableNames(files); names && !files.empty()) {
        OrUsageError(CheckNamedTables(arguments_.conditions, arguments_.table_flags, *names));
      }
    });
  }

  void AddGet() {
    CLI::App& get = AddLookup("get", GetCommand, "Read a table back",
                              "users -o rows.npy --keys ids.npy", ".cube");
    AddOutput(get, "--keys", arguments_.keys_output,
              " for the keys; without it, they start each line of text");
    AddOutput(get, "--default", arguments_.default_output, " for the default row");
    get.callback([this] {
      std::set<std::filesystem::path> paths;
      for (const auto& path :
           {arguments_.output, arguments_.keys_output, arguments_.default_output}) {
        if (path &&
            !paths.insert(std::filesystem::weakly_canonical(std::filesystem::absolute(*path)))
                 .second) {
          throw CLI::ValidationError("-o, --keys and --default each need a file of their own");
        }
      }
    });
  }

  // Adds indices or keys, as words or in a file.
  void AddIndices(CLI::App& command, const std::string& kind) {
    CLI::Option* indices = command.add_option("indices", words_)->type_name(kind);
    AddFile(command, "-i,--input", arguments_.input, "The same in a file, of any shape")
        ->excludes(indices);
    AddTextFlags(command);
    command.callback([this, kind] {
      if (words_.empty() && !arguments_.input) throw CLI::RequiredError(kind + "... or -i FILE");
      arguments_.indices = OrUsageError(ParseIndices(words_));
    });
  }

  void AddGather() {
    using enum GatherMode;
    CLI::App& gather = AddLookup("gather", GatherCommand, "Look up one row for each index or key",
                                 "palette 0 17 -1");
    AddIndices(gather, "INDEX");
    AddChoice<GatherMode>(
        gather, "--mode", arguments_.mode,
        {{"raise", kRaise}, {"wrap", kWrap}, {"clip", kClip}, {"fill", kFill}},
        "What an index outside the table does; an absent key takes only raise or fill [raise]");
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
    pool.add_flag("--skip-absent", arguments_.skip_absent, "Leave out keys that the table lacks");
    AddTextFlags(pool);
  }

  void AddInterp() {
    using enum InterpMethod;
    CLI::App& interp = AddLookup("interp", InterpCommand, "Interpolate between a table's entries",
                                 "look -i photo.png -o graded.png", ".png");
    AddFile(interp, "-i,--input", arguments_.input,
            "A PNG, or points; on a grid of several axes, their last axis holds the coordinates")
        ->required();
    AddChoice<InterpMethod>(
        interp, "--method", arguments_.method,
        {{"nearest", kNearest}, {"linear", kLinear}, {"tetrahedral", kTetrahedral}},
        "Which entries count [linear]");
    AddChoice(interp, "--dtype", arguments_.dtype,
              DTypesWhere([](DType dtype) { return IsInteger(dtype) || IsReal(dtype); }),
              "Of the result");
    AddOutside(interp, "What a point outside the grid does [as the table says]");
    AddYesOrNo(interp, "scale-points", arguments_.scale_points,
               "Divide integer points by their type's largest value [uint8 and uint16 points, "
               "if all axes span 0 to 1]",
               "Take integer points as the numbers that they are");
    AddYesOrNo(interp, "scale-result", arguments_.scale_result,
               "Multiply an integer result by its type's largest value [if the points are scaled, "
               "and the table holds floats]",
               "Only round an integer result");
    AddTextFlags(interp);
    interp.callback([this] {
      const DType dtype = arguments_.dtype.value_or(DType::kUint8);
      if (formats::FormatOf(arguments_.output.value_or("")) == formats::FileFormat::kPng &&
          dtype != DType::kUint8 && dtype != DType::kUint16) {
        throw CLI::ValidationError("--dtype", "a PNG holds uint8 or uint16");
      }
    });
  }

  void AddPatch() {
    CLI::App& patch = AddChange("patch", PatchCommand, "Replace some of a table's rows",
                                "palette -i which.csv --rows colours.npy");
    AddTable(patch).callback([this] {
      const std::string rows = arguments_.rows.value_or("");
      if (!arguments_.input && !(formats::IsText(formats::ParseSource(rows).path) &&
                                 arguments_.text.For(rows).key_column)) {
        throw CLI::RequiredError("--input, or a --key-column of the rows,");
      }
      ParseConditionsOn({arguments_.table});
    });
    AddFile(patch, "-i,--input", arguments_.input,
            "Indices or keys; of equal ones, the last counts");
    AddFile(patch, "--rows", arguments_.rows, "A row for each; converted to the table's dtype")
        ->required();
    AddTextFlags(patch);
  }

  void AddRollback() {
    CLI::App& rollback = AddChange(
        "rollback", RollbackCommand,
        "Bring back earlier versions or deleted tables, all in one transaction", "users items 7");
    rollback
        .add_option("tables", arguments_.names,
                    "Each goes back to how it stood at GENERATION [before its last change]")
        ->type_name("NAME... [GENERATION]")
        ->required();
    rollback.callback([this] {
      arguments_.generation = OrUsageError(TakeGeneration(arguments_.names));
      ParseConditionsOn(arguments_.names);
    });
  }

  void AddRemove() {
    CLI::App& rm =
        AddChange("rm", RemoveCommand, "Delete tables, all in one transaction", "palette");
    rm.add_option("tables", arguments_.names)->type_name("NAME")->required();
    rm.add_flag("--purge", arguments_.purge,
                "Erase all their versions for good, also if they are already deleted");
    rm.callback([this] { ParseConditionsOn(arguments_.names); });
  }

  void AddExportAndImport() {
    const auto add = [this](const std::string& name, Command run,
                            const std::string& help) -> CLI::App& {
      CLI::App& command = AddReport(name, run, help, "tables.lutd users items");
      command.add_option("file", arguments_.file)->type_name("FILE")->required();
      command.add_option("tables", arguments_.names, "By default, all")->type_name("NAME");
      return command;
    };
    add("export", ExportCommand, "Write tables of one generation to a file, losing nothing");
    AddDropFlags(add("import", ImportCommand, "Put an export's tables, all in one transaction"));
  }

  void AddBench() {
    CLI::App& bench =
        AddReport("bench", BenchCommand, "Time gathers under load, and check each row",
                  "palette --lookups 256 --clients 8 --rate 20000");
    load::AddFlags(bench, arguments_.load);
    bench.add_option("table", arguments_.load_table, "By default, a random one is put and purged")
        ->type_name("NAME")
        ->excludes("--rows", "--row-bytes");
    bench.add_flag("--zero-copy", arguments_.zero_copy,
                   "Keep indices and rows in memory that a daemon on this machine shares");
  }

  CLI::App app_{"Manages the tables of a lutd daemon, and looks rows up in them.", "lutctl"};
  Command run_ = nullptr;
  Arguments arguments_;

  AccessFlags access_;
  std::vector<std::string> words_;
  std::vector<std::string> conditions_;
  TableFlagWords table_words_;
};

}  // namespace
}  // namespace lutd::lutctl

int main(int argc, char** argv) try {
  std::ios::sync_with_stdio(false);
  return lutd::lutctl::CommandLine().Run(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "lutctl: " << lutd::Printable(error.what()) << '\n';
  return EXIT_FAILURE;
}
