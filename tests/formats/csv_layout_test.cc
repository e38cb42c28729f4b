// The rule for text: an ordinary file gives its table, and one that has two readings is refused.
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/formats/formats.h"
#include "client/formats/numbers.h"
#include "tests/support/assertions.h"

namespace lutd::test {
namespace {

struct LayoutCase {
  std::string text;
  std::string expected;
  TextOptions options = {};
  uint32_t axes = 0;
};

// The rows as "1 2 / 3 4", and then the knots of each axis as " @ 10 30", or keys as " by 7 9".
std::string Show(const NamedTensor& table) {
  const TensorSpec& spec = table.tensor.spec;
  std::string shown;
  for (uint64_t at = 0; at < spec.size_bytes(); at += spec.element_bytes()) {
    if (at > 0) shown += at % spec.row_bytes() == 0 ? " / " : " ";
    shown += formats::FormatElement(spec, &table.tensor.bytes[at]);
  }
  for (const Axis& axis : table.grid.axes) {
    shown += " @ " + absl::StrJoin(std::get<Knots>(axis.positions), " ");
  }
  for (uint64_t i = 0; table.keys && i < table.keys->spec.elements(); ++i) {
    shown += (i == 0 ? " by " : " ") + formats::FormatElementAt(*table.keys, i);
  }
  return shown;
}

void ExpectTables(const std::vector<LayoutCase>& cases) {
  for (const auto& [text, rows, options, axes] : cases) {
    const auto contents = formats::ParseCsv(text, {.axes = axes, .text = options});
    EXPECT_EQ(contents.ok() ? Show(contents->tensors[0]) : contents.status().ToString(), rows)
        << text;
  }
}

// In what is expected, " ... " stands between parts of the message.
void ExpectRefusals(const std::vector<LayoutCase>& cases) {
  for (const auto& [text, message, options, axes] : cases) {
    const auto contents = formats::ParseCsv(text, {.axes = axes, .text = options});
    for (const auto part : absl::StrSplit(message, " ... ")) {
      EXPECT_TRUE(Fails(contents, kInvalidArgument, std::string(part))) << text;
    }
  }
}

TEST(CsvLayout, KeepsAPlainTable) {
  ExpectTables({
      {"0\n1\n4\n", "0 / 1 / 4"},
      {"0\n0.5\n", "0 / 0.5"},
      {"1,5\n2,25\n", "1 5 / 2 25"},
      {"1,500\n2,250\n", "1 500 / 2 250"},
      {"950\n1.500\n", "950 / 1.5"},
      {"0,1\n2,3\n", "0 1 / 2 3"},
      {"0,1,2", "0 1 2"},
      {"0,0.5\n1,1.5\n", "0 0.5 / 1 1.5"},
      {"0.0,1.0\n2,0.5\n", "0 1 / 2 0.5"},
      {"1,2\n3,0.5\n", "1 2 / 3 0.5"},
      {"x,y\n0,1\n2,0.5\n", "0 1 / 2 0.5"},
      {"id,y\n0,0.5\n1,1.5\n", "0 0.5 / 1 1.5"},
      {"\"1\",\"2\"\n\"3\",\"4\"\n", "1 2 / 3 4"},
      {"\"1,5\",\"2,5\"\n3,4\n", "1.5 2.5 / 3 4"},
      {",2\n3,4\n,6\n", "nan 2 / 3 4 / nan 6"},
      {",0.7,0.1,0.3\n0.5,1,2,3\n", "nan 0.7 0.1 0.3 / 0.5 1 2 3"},
      {"1,nan #c\n2,NA #d\n", "1 nan / 2 nan"},
      {"\t1,5\n\t2,25\n", "1 5 / 2 25"},
      {"NA,NA\n1,2\n", "nan nan / 1 2"},
  });
}

TEST(CsvLayout, LeavesOutTitlesNamesAndUnits) {
  const std::string table = "10 0.5 / 20 1.5";
  for (const std::string above : {"x,y",
                                  "x,y,",
                                  "Gain report\n\nx,y",
                                  "2024 results,\n,\nx,y",
                                  "Title\nsubtitle\nx,y",
                                  "x,y\n,dB",
                                  "x,y\n[-],[dB]",
                                  "x,y\n-----",
                                  "Gain report",
                                  "Results of run 5",
                                  "; 25 deg",
                                  "Points,100,raw\nx,y",
                                  "Points,100\nRun,7\n\nx,y",
                                  "Item #,Sensor #1",
                                  "x,\"Gain\n[dB]\"",
                                  "\"a # b\",y",
                                  "x,x.1",
                                  "\u6e29\u5ea61,\u03bb2",
                                  "\ufffd\ufffd\ufffd,\ufffd\ufffd",
                                  "\xb5,\xd6",
                                  "Gain, by speed\nx,y",
                                  "sep=,",
                                  "####\n# a\n####"}) {
    ExpectTables({{above + "\n10,0.5\n20,1.5\n", table}});
  }
  ExpectTables({
      {"; note 1\n; 25 deg\nx;y\n10;0.5\n20;1.5\n", table},
      {"; a note\n10;0.5\n20;1.5\n", table},
      {"Wind speed  Gain in dB\n10  0.5\n20  1.5\n", table},
      {"Results of run 5\n10 0.5\n20 1.5\n", table},
      {"Run 5\n10\t0.5\n20\t1.5\n", table},
      {"x,y\r\r\n10,0.5\r\r\n20,1.5\r\r\n", table},
      {"Gain report\n\"\"\nvalue\n0.5\n", "0.5"},
      {"gain\n[dB]\n0.5\n", "0.5"},
      {"Sensor 1\n0.5\n", "0.5"},
      {"Gain, dB\n0.5\n", "0.5"},
      {"\xb5\n0.5\n", "0.5"},
      {"########\n# a\n########\n0.5\n", "0.5"},
      {"nm,400,410,420\n1,5,7,6\n", "1 5 7 6"},
      {"Report\n\nnm,400,410,420\n1,5,7,6\n", "1 5 7 6"},
      {"nm 0.3 0.2 0.1\n1 5 7 6\n", "1 5 7 6"},
  });
}

TEST(CsvLayout, LeavesOutRowLabels) {
  for (const std::string text : {",x,y\n0,10,0.5\n1,20,1.5",
                                 ",x,y\n7,10,0.5\n3,20,1.5",
                                 ",0,1\n0,10,0.5\n1,20,1.5",
                                 ",0,1\n7,10,0.5\n3,20,1.5",
                                 ",2019,2020\n0,10,0.5\n1,20,1.5",
                                 ",5,3\na,10,0.5\nb,20,1.5",
                                 ",x,y\nNew York,10,0.5\nArea 51,20,1.5",
                                 "x y\na 10 0.5\nb 20 1.5",
                                 ",x,y\n2024-01-01 10:00,10,0.5\n2024-01-02 10:00,20,1.5",
                                 "\tx\ty\nrun 1\t10\t0.5\nrun 2\t20\t1.5",
                                 ";x;y\n0;10;0,5\n1;20;1,5",
                                 ",,x,y\na,p,10,0.5\na,q,20,1.5",
                                 "Unnamed: 0,x,y\n0,10,0.5\n1,20,1.5",
                                 "Unnamed: 0.1,Unnamed: 0,x,y\n0,0,10,0.5\n1,1,20,1.5",
                                 ",0,1,\n0,10,0.5,\n1,20,1.5,",
                                 ",,0,1\n5,0,10,0.5\n5,1,20,1.5",
                                 "Report,,\n,x,y\n0,10,0.5\n1,20,1.5",
                                 " x y\n0 10 0.5\n1 20 1.5",
                                 " 0 1\n0 10 0.5\n1 20 1.5",
                                 "x\ty\n1\t10\t0.5\n2\t20\t1.5",
                                 "x,y\na,10,0.5\nb,20,1.5",
                                 "\"\",\"4\",\"5\"\n\"1\",10,0.5\n\"2\",20,1.5",
                                 "\"x\" \"y\"\n\"8\" 10 0.5\n\"3\" 20 1.5",
                                 "\"1\" 10 0.5\n\"2\" 20 1.5"}) {
    ExpectTables({{text, "10 0.5 / 20 1.5"}});
  }
  ExpectTables({
      {",0\n0,0.5\n1,1.5\n", "0.5 / 1.5"},
      {",0\n0,7\n1,9\n", "7 / 9"},
      {"\"x\"\n\"1\" 7\n\"2\" 9\n", "7 / 9"},
      {",x,y\na,,\nb,NA,NA\nc,1,2\n", "nan nan / nan nan / 1 2"},
      {",x\na,\nb,1\n", "nan / 1"},
      {",,x,y\na,p,,\nb,q,1,2\n", "nan nan / 1 2"},
      {",x,y\na,,\n7,1,2\n", "nan nan / 1 2", {.header = 1}},
      {",x,y\n0.5,1,2\n", "0.5 1 2", {.columns = {"1-"}}},
  });
  ExpectRefusals({
      {",x,y\n0.5,1,2\n", "line 2: column 1 has no name ... --columns 2-"},
      {"x,y\n5,1,2\n9,3,4\n", "line 2: column 1 has no name"},
      {"Gain report\n1 2 3\n2 4 6\n", "line 2: column 1 has no name"},
      {"Date,today\n,x\n0,1.5\n1,2.5\n", "line 3: column 1 has no name"},
      {",v,v\nangle,0,5\nspeed,,\n10,1,2\n", "line 2: ... more of the heading ... --header"},
      {",x,y\na,,\n7,1,2\n8,3,4\n", "line 2: ... more of the heading"},
      {"\tx\nrow 0\t\n", "line 2: 'row' in column 1"},
      {"\"8\" 10\n\"3\" 20\n", "line 1: column 1 has no name"},
      {",a,b\n,0,1\n0,1,2\n", "line 2: ... more of the heading"},
      {",a,b\n,x,y\nid,,\n0,1,2\n", "line 3: ... more of the heading"},
      {",a,b\nangle,0,0\nspeed,,\n10,1,2\n", "line 2: ... more of the heading"},
      {"Gain, by speed\n,0,1\n0,1,2\n1,3,4\n", "line 2: ... more of the heading"},
      {",Title,\n5,1,2\n9,3,4\n", "line 2: column 1 has no name"},
      {",x\na,1\n#b,2\n", "line 3: '#b,2' may be a comment or a row"},
      {"the 1 2\n% 3 4\n2010 5 6\n", "line 2: '% 3 4' may be", {.columns = {"2-"}}},
  });
}

TEST(CsvLayout, RefusesAFirstLineThatMayBeEither) {
  for (const std::string text :
       {"0,1\n10,0.5\n", "0 1 2\n1 2 3\n1.0 2 3\n", ",0,5\n10,1,2\n30,3,4\n",
        "\"400\",\"500\"\n1,2\n", "name,1,2,3\na,7,5,6\n"}) {
    ExpectRefusals(
        {{text, "line 1: ... may be a heading or a row ... --header yes or --header no"}});
  }
  ExpectRefusals({{"Title\n0,1\n10,0.5\n", "line 2: ... --header 2 or --header yes"}});
  ExpectTables({
      {"0,1\n10,0.5\n", "10 0.5", {.header = 1}},
      {"0,1\n10,0.5\n", "0 1 / 10 0.5", {.header = 0}},
      {"# a\n\n400nm,500nm\n10,0.5\n", "10 0.5", {.header = 1}},
      {"Points,100\n7,8\nx,y\n10,0.5\n", "10 0.5", {.header = 3}},
      {"0\n7\n", "7", {.header = 1}},
  });
  ExpectRefusals({{"x,y\n1,2\n", "line 1: 'x'", {.header = 0}},
                  {"# x,y\n1,2\n3,4\n", "line 2: ... --header 2 or --header no", {.header = 1}},
                  {"1,2\n", "no numbers under its heading", {.header = 1}},
                  {"1,2\n", "no numbers under its heading", {.header = 9}}});
}

TEST(CsvLayout, TakesNoDamagedValueForAHeading) {
  for (const std::string value : {"1O",
                                  "O",
                                  "O.5",
                                  "-",
                                  " -   ",
                                  "?",
                                  "\u20131.5",
                                  "\ufffd1.5",
                                  "\ufffd",
                                  "\x96",
                                  "\xa3 5",
                                  "$5",
                                  "(5)",
                                  "5 V",
                                  "<1",
                                  "\uff15",
                                  "about 1.5",
                                  "#DIV/0!",
                                  "#\u041d/\u0414",
                                  "Err:502",
                                  "########"}) {
    ExpectRefusals({{value + "\n1.5\n2.5\n", "line 1: "},
                    {"y\n" + value + "\n1.5\n2.5\n", "line 2: "},
                    {"x,y\n" + value + ",7\n1.5,2.5\n", "line 2: "},
                    {"x,y\n" + value + ",\n1.5,2.5\n", "line 2: "},
                    {"y\n1,5\n" + value + "\n2,5\n", "line 3: "}});
  }
  ExpectRefusals({
      {"O,0.5\n20,1.5\n", "line 1: 'O' in column 1 is not a number ... --header yes"},
      {"y\nmissing\n1.5\n", "line 2: 'missing' ... --header 2"},
      {"nm,400,500\n1,2,3\n", "line 1: 'nm'"},
      {"nm,400,500,450\n1,2,3,4\n", "line 1: 'nm'"},
      {"a,b,c,d\nO,1,2,3\n1,2,3,4\n", "line 2: 'O'"},
      {"x,y,z\nfoo,1\n1,2,3\n", "line 2: "},
      {"x y z\n- - -\n1 2 3\n", "line 2: '-'"},
      {"x,y\nNA,error\n1,2\n", "line 2: 'error'"},
      {"y\n1\n#Error\n2\n", "line 3: '#Error' may be a comment or a row"},
      {"1 2\n#### 3\n4 5\n", "line 2: '#### 3' may be a comment or a row"},
      {"7\n####\n2 # c\n", "line 2: '####' may be a comment or a row"},
      {"1 ####\n3 ####\n", "line 1: '####' in column 2"},
      {"1\t2\n\t####\n", "line 2: '####' in column 2"},
      {"Prices\n$5,1\n$7,2\n", "line 2: '$5'"},
      {"the 0.1 0.2 0.3\nof 0.4 0.5 0.6\n2010 0.7 0.8 0.9\n",
       "line 1: 'the' in column 1 ... --columns"},
  });
}

TEST(CsvLayout, CountsTheHeadingsWidth) {
  ExpectTables({
      {"gain\n1,5\n2\n-0,25\n", "1.5 / 2 / -0.25"},
      {"a,b\n1,5\n0,05\n", "1 5 / 0 5"},
      {"a,b,c\n1,,2\n5,,6\n", "1 nan 2 / 5 nan 6"},
      {"a,b,c,\n,1,,\n,5,,\n", "nan 1 nan / nan 5 nan"},
      {"a,,c\n1,,2\n", "1 2"},
      {"a\tb\n1,5\t\n", "1.5 nan"},
      {"a\tb\n\t1,5\n", "nan 1.5"},
      {"a b\n1 \"\"\n", "1 nan"},
  });
  ExpectRefusals({
      {"a,b,c\n1,2\n", "line 2: it ends after column 2, but line 1 has a column 3"},
      {"a,b\n1,5,2,5\n", "line 1: the heading has 2 cells, but line 2 has 4 ... --columns"},
      {"0\n-6,5e-08\n", "line 1: it ends after column 1"},
      {"3 1\n2 3 4\n5 6 7\n", "line 1: it ends after column 2"},
      {"0 1\n2 3 4\n5 6 7\n", "line 1: '0 1' may be a heading or a row"},
      {" a \"b 2\" c\n0 1  2\n", "line 1: the heading has 3 cells"},
      {" a b c\n0 1  2\n1 3  4\n", "line 1: the heading has 3 cells"},
  });
}

TEST(CsvLayout, RefusesAGapWherePositionIsTheIndex) {
  for (const std::string gap : {"", " ", ",", "\t", R"("","")"}) {
    const std::string text = "x,y\n1,2\n" + gap + "\n3,4\n";
    ExpectRefusals({{text, "line 3: it is empty"}});
    ExpectTables(
        {{text, "2 / 4 @ 1 3", {}, 1},
         {absl::StrJoin({gap, std::string("x,y"), gap, std::string("1,2\n3,4"), gap, gap}, "\n"),
          "1 2 / 3 4"}});
  }
  ExpectTables({{"y\n\"\"\n1\n\"\"\n", "nan / 1 / nan"}, {"1,2\n# a\n#####\n3,4\n", "1 2 / 3 4"}});
  ExpectRefusals({{"\"a\nb\",y\n1,2\n\n3,4\n", "line 4: it is empty"}});
}

TEST(CsvLayout, AsksWhichMarkIsForDecimals) {
  ExpectRefusals({
      {"1,5\n0,05\n", "line 2: '0,05' may be one number or several ... --decimal ... --delimiter"},
      {"-0,5\n1,5\n", "line 1: '-0,5' may be one number or several"},
      {"Squares\n\n1,1\n2,4\n", "line 3: '1,1' may be one number or several"},
      {"Gain, dB\n1,5\n", "line 2: '1,5' may be one number or several"},
      {"y\n1 000\n3 500\n", "line 2: '1 000' may be one number or several"},
      {"y\n1,000,000\n2,500,000\n", "line 2: '1,000,000' may be one number or several"},
      {"1;950\n2;1.500\n", "line 2: the mark in '1.500' may be for decimals or ... --decimal"},
      {"1\t2,500\n2\t900\n", "line 1: the mark in '2,500'"},
      {"rpm\n2,500\n900\n", "line 2: the mark in '2,500'"},
      {"1;2,5\n2;3.5\n",
       "line 2: the mark in '3.5' differs from that in '2,5' on line 1 ... --decimal"},
      {"1;2\n1.234,5;3\n", "line 2: '1.234,5' in column 1 ... thousands separators ... --decimal"},
      {"1;3.5\n", "'3.5' in column 2 is not a number", {.decimal = ','}},
      {"1;12.34.567\n", "is not a number", {.decimal = ','}},
      {"1", "--decimal must be", {.decimal = ';'}},
      {"1", "--delimiter must be", {.delimiter = '-'}},
  });
  ExpectTables({
      {"1,5\n0,05\n", "1.5 / 0.05", {.decimal = ','}},
      {"1,5\n0,05\n", "1 5 / 0 5", {.delimiter = ','}},
      {"y\n1 000\n3 500\n", "1000 / 3500", {.decimal = '.'}},
      {"y\n1 000\n3 500\n", "1 0 / 3 500", {.delimiter = ' '}},
      {"y\n5,234.5\n7\n", "5234.5 / 7", {.decimal = '.'}},
      {"1;2,500\n", "1 2.5"},
      {"1;1.500\n2;0.250\n", "1 1.5 / 2 0.25"},
      {"1;1.500\n", "1 1500", {.decimal = ','}},
      {"1;1.500\n", "1 1.5", {.decimal = '.'}},
      {"-1.234.567,5;1\u202f234,5;1 000\n", "-1234567.5 1234.5 1000", {.decimal = ','}},
      {"\"1,234.5\",1'000\n", "1234.5 1000", {.decimal = '.'}},
      {"a:b\n1:2\n", "1 2", {.delimiter = ':'}},
  });
}

TEST(CsvLayout, PicksColumns) {
  const std::string text = "x,y,Remarks\nm,s,\n10,0.5,\"a, b\nc\"\n20,1.5,see 3; 4\n30,2.5\n";
  ExpectRefusals({
      {"x,y,Remarks\n1,2,ok\n3,4,ok\n", "line 2: 'ok' in column 3 ('Remarks') ... --columns"},
      {"x,note\n,ok\n1,\n", "line 2: ',ok' may be a heading or a row", {.columns = {"x"}}},
      {text, "'z' is not a name", {.columns = {"z"}}},
      {text, "from 1 to 3", {.columns = {"0"}}},
      {text, "from 1 to 3", {.columns = {"2-4"}}},
      {text, "column 1 twice", {.columns = {"x", "1"}}},
      {"a,a\n1,2\n", "'a' may be column 1 or 2", {.columns = {"a"}}},
      {",0,1\n0,7,8\n", "'1' may be column 1 or 3", {.columns = {"1"}}},
      {"a 1 2\nNew York 3 4\n", "line 1: it ends after column 3", {.columns = {"2-3"}}},
  });
  ExpectTables({
      {text, "10 0.5 / 20 1.5 / 30 2.5", {.columns = {"1-2"}}},
      {text, "0.5 10 / 1.5 20 / 2.5 30", {.columns = {"y", "x"}}},
      {text, "10 / 20 / 30 @ 0.5 1.5 2.5", {.columns = {"2", "x"}}, 1},
      {"the 0.1 0.2 0.3\nof 0.4 0.5 0.6\n", "0.1 0.2 0.3 / 0.4 0.5 0.6", {.columns = {"2-"}}},
      {"\"x\" \"y\"\n\"1\" 7 8\n", "8", {.columns = {"y"}}},
      {"gain\n1,5\n2,25\n", "1.5 / 2.25", {.columns = {"1"}}},
      {"x,note\n,ok\n1,\n", "nan / 1", {.header = 1, .columns = {"x"}}},
      {"x,y,note\n,,skipped\n1,2,ok\n", "nan nan / 1 2", {.columns = {"x", "y"}}},
  });
}

TEST(CsvLayout, ReadsAGridHoweverItIsLaidOut) {
  for (const std::string text :
       {",0,5\n10,1,2\n30,3,4", ",5,0\n30,4,3\n\n10,2,1", "  0 5\n10 1 2\n30 3 4",
        ";5,0;0,0\n10;2;1\n30;4;3", "\"\",\"0\",\"5\"\n\"10\",1,2\n\"30\",3,4",
        ",,,\n,,0,5,\n,10,1,2,\n,30,3,4,", "speed,angle,\n,0,5\n10,1,2\n30,3,4",
        ",x,y,v\n3,30,5,4\n0,10,0,1\n1,10,5,2\n2,30,0,3"}) {
    ExpectTables({{text, "1 2 / 3 4 @ 10 30 @ 0 5", {}, 2}});
  }
  const std::string numbered = ",0,1,2\n0,10,0,1\n1,10,5,2\n";
  ExpectTables({
      {"x\\y,9,5,0\n30,6,5,4\n10,3,2,1", "1 2 3 / 4 5 6 @ 10 30 @ 0 5 9", {}, 2},
      {",0,5\n10,1,\n30,4,\n", "1 nan / 4 nan @ 10 30 @ 0 5", {}, 2},
      {"x,0,5\n10,1,2\n", "1 2 @ 10 @ 0 5", {.header = 1}, 2},
      {"0,0,5\n10,1,2\n", "1 2 @ 10 @ 0 5", {.header = 1}, 2},
      {",0,5,9\n10,1,2,3\n", "1 3 @ 10 @ 0 9", {.columns = {"1", "4", "2"}}, 2},
      {" 0 5 9\n10 1 2 3\n", "1 2 3 @ 10 @ 0 5 9", {.columns = {"1-2", "4", "3"}}, 2},
      {"0,1,2\n10,0,1\n10,5,2\n", "1 2 @ 10 @ 0 5", {.header = 1}, 2},
      {numbered, "1 2 @ 10 @ 0 5", {.columns = {"2-"}}, 2},
      {numbered, "10 0 1 / 10 5 2 @ 0 1 @ 0 1 2", {.columns = {"1-"}}, 2},
      {",v\n2.5,7\n0.5,8\n", "8 / 7 @ 0.5 2.5", {}, 1},
      {",x,v\n0,2.5,7\n1,0.5,8\n", "8 / 7 @ 0.5 2.5", {}, 1},
  });
  ExpectRefusals({
      {numbered, "line 1: ... --columns 1- ... --columns 2-", {}, 2},
      {",a,b\n10,1,2\n30,3,4\n", "line 2: column 1 has no name", {}, 1},
      {"x,y,v\n,1,0\n1,2,1\n", "line 2: the empty cell in column 1", {}, 2},
      {",5,5\n10,1,2\n", "line 1: each column of a matrix needs a knot of its own", {}, 2},
      {",5,inf\n10,1,2\n", "line 1: 'inf' in column 3", {}, 2},
      {",0,5\n10,1,2\n10,3,4\n", "line 3: the point (10) is on an earlier line too", {}, 2},
      {"0,0,5\n10,1,2\n30,3,4\n", "no line has (0, 1) ... --header yes", {}, 2},
  });
}

TEST(CsvLayout, ReadsAKeyColumnExactly) {
  const TextOptions id{.key_column = "id"};
  const TextOptions first{.key_column = "1"};
  ExpectTables({
      {"id,v\n9007199254740993,0.5\n-9223372036854775808,2\n",
       "0.5 / 2 by 9007199254740993 -9223372036854775808", id},
      {"a,id,b\n1,18446744073709551615,2\n3,0,4\n", "1 2 / 3 4 by 18446744073709551615 0", id},
      {"id,v\n007,1\n0xff,2\n17.0,3\n1.800e+01,4\n-0,5\n", "1 / 2 / 3 / 4 / 5 by 7 255 17 18 0",
       id},
      {"id;v\n17;0,5\n\n9;1,5\n", "0.5 / 1.5 by 17 9", id},
      {"ID,v\n17,1\n", "1 by 17", id},
      {"ID,id\n1,17\n", "1 by 17", id},
      {"id\n17\n9\n", " by 17 9", id},
      {"id,v\n\"8,812,734,411\",1\n", "1 by 8812734411", {.decimal = '.', .key_column = "id"}},
      {"id,name,v\n17,Ann,1\n", "1 by 17", {.columns = {"v"}, .key_column = "id"}},
      {"id,name,v\n17,Ann,1\n", "1 by 17", {.columns = {"v", "id"}, .key_column = "id"}},
      {"id,name\n17,Ann\n9,Bo\n", " by 17 9", {.columns = {"id"}, .key_column = "id"}},
      // Row labels stay out, unless they are the keys.
      {",id,v\n0,17,0.5\n1,9,1.5\n", "0.5 / 1.5 by 17 9", id},
      {",v\n17,0.5\n9,1.5\n", "0.5 / 1.5 by 17 9", first},
      {"\"v\"\n\"17\",0.5\n\"9\",1.5\n", "0.5 / 1.5 by 17 9", first},
      {"x,y\n5,1,2\n9,3,4\n", "1 2 / 3 4 by 5 9", first},
      // pandas numbers the columns that have no names, and NumPy puts names in a comment.
      {",0,1\n17,0.5,1\n9,2,3\n", "0.5 1 / 2 3 by 17 9", first},
      {"id,0,1\n17,0.5,1\n9,2,3\n", "0.5 1 / 2 3 by 17 9", id},
      {",0,1\n17,0.5,1\n9,2,3\n", " by 17 9", {.columns = {"1"}, .key_column = "1"}},
      {"id,0\n17,5\n", "5 by 17", id},
      {"# v id\n0.5 17\n2 9\n", "0.5 / 2 by 17 9", id},
  });
}

TEST(CsvLayout, RefusesAKeyThatIsInDoubt) {
  const TextOptions id{.key_column = "id"};
  ExpectRefusals({
      {"id,v\n17,1\n8.81273E+09,2\n", "line 3: '8.81273E+09' in column 1 ('id') ... rounded", id},
      {"id;v\n8,81273E+09;2\n", "line 2 ... rounded", id},
      {"id,v\n1E+11,2\n", "line 2 ... rounded", id},
      {"id,v\n9007199254740992.0,2\n", "line 2 ... rounded", id},
      {"id,v\n\"8,812,734,411\",2\n", "line 2 ... thousands ... --decimal", id},
      {"id,v\n17.000,2\n", "line 2 ... thousands ... --decimal", id},
      {"id,v\n8,812,734,411,2\n", "the heading has 2 cells", id},
      {"id,v\n7,1\n9,2\n007,3\n", "line 4: '007' ... duplicate key: line 2 has '7'", id},
      {"id,v\n7,1\n,2\n", "line 3: the empty cell in column 1 ('id') is no key", id},
      {"id\n7\n\n9\n", "line 3: it is empty", id},
      {"\\N\n7\n9\n", "line 1 ... is no key", {.key_column = "1"}},
      {",0,1\n0,0.5,17\n1,2.5,9\n", "'1' may be column 1 or 3", {.key_column = "1"}},
      {"v,id\n1,7\n2\n", "line 3: it ends after column 1", id},
      {"id,v\n7.5,1\n", "line 2 ... not an integer", id},
      {"id,v\n7,1\nA9,2\n", "line 3 ... not an integer", id},
      {"id,v\n18446744073709551616,1\n", "line 2 ... 64 bits", id},
      {"id,v\n-9223372036854775809,1\n", "line 2 ... 64 bits", id},
      {"id,v\n-1,1\n9223372036854775808,2\n", "line 3 ... cannot go with '-1' on line 2", id},
      {"key,v\n7,1\n", "--key-column: 'id' is not a name", id},
      {"id,v\n7,1\n", "--key-column takes one column", {.key_column = "1-2"}},
      {"id,x,v\n7,1,2\n", "--axes ... not both", id, 1},
      {"v,id\n0.5,9007199254740993\n", "line 2 ... would round ... --key-column 2"},
      {"x,y\n5,1,2\n", "has no name ... --key-column 1"},
  });
}

TEST(CsvLayout, WarnsOfKeysThatMayBeLost) {
  const auto warnings = [](const char* text, const TextOptions& options = {}) {
    return absl::StrJoin(Must(formats::ParseCsv(text, {.text = options})).warnings, "\n");
  };
  EXPECT_TRUE(warnings(",v\n17,0.5\n9,1.5\n").find("--key-column 1") != std::string::npos);
  EXPECT_EQ(warnings(",v\n17,0.5\n9,1.5\n", {.columns = {"2-"}}), "");
  EXPECT_EQ(warnings(",v\n0,0.5\n1,1.5\n"), "");
  const TextOptions first{.key_column = "1"};
  EXPECT_TRUE(warnings("7\n1234567890123450000\n", first).starts_with("line 2"));
  EXPECT_EQ(warnings("1234567890123456789\n1234567890123450000\n", first), "");
}

}  // namespace
}  // namespace lutd::test
