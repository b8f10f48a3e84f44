<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="5" failures="1" disabled="2" errors="0" time="0" timestamp="2026-12-31T06:11:04.725" name="AllTests">
  <testsuite name="Sums" tests="4" failures="1" disabled="1" skipped="1" errors="0" time="0" timestamp="2026-12-31T06:11:04.725">
    <testcase name="Passes" file="sums.cc" line="3" status="run" result="completed" time="0" timestamp="2026-12-31T06:11:04.725" classname="Sums" />
    <testcase name="FailsTwice" file="sums.cc" line="4" status="run" result="completed" time="0" timestamp="2026-12-31T06:11:04.725" classname="Sums">
      <failure message="sums.cc:4&#x0A;Expected equality of these values:&#x0A;  1 + 1&#x0A;    Which is: 2&#x0A;  3" type=""><![CDATA[sums.cc:4
Expected equality of these values:
  1 + 1
    Which is: 2
  3]]></failure>
      <failure message="sums.cc:4&#x0A;Expected equality of these values:&#x0A;  2 + 2&#x0A;    Which is: 4&#x0A;  5" type=""><![CDATA[sums.cc:4
Expected equality of these values:
  2 + 2
    Which is: 4
  5]]></failure>
    </testcase>
    <testcase name="Skipped" file="sums.cc" line="5" status="run" result="skipped" time="0" timestamp="2026-12-31T06:11:04.725" classname="Sums">
      <skipped message="sums.cc:5&#x0A;"><![CDATA[sums.cc:5
]]></skipped>
    </testcase>
    <testcase name="DISABLED_Off" file="sums.cc" line="6" status="notrun" result="suppressed" time="0" timestamp="1970-01-01T00:00:00.000" classname="Sums" />
  </testsuite>
  <testsuite name="DISABLED_Products" tests="1" failures="0" disabled="1" skipped="0" errors="0" time="0" timestamp="1970-01-01T00:00:00.000">
    <testcase name="Off" file="sums.cc" line="7" status="notrun" result="suppressed" time="0" timestamp="1970-01-01T00:00:00.000" classname="DISABLED_Products" />
  </testsuite>
</testsuites>
