<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="SumsTest" time="0.37" tests="10" errors="1" skipped="1" failures="5">
  <testcase name="passes" classname="SumsTest" time="0.001"/>
  <testcase name="neverPasses" classname="SumsTest" time="0.026">
    <failure message="wrong" type="java.lang.AssertionError">java.lang.AssertionError: wrong
	at SumsTest.neverPasses(SumsTest.java:9)
</failure>
    <rerunFailure message="wrong" type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError: wrong
	at SumsTest.neverPasses(SumsTest.java:9)
</stackTrace>
    </rerunFailure>
    <rerunFailure message="wrong" type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError: wrong
	at SumsTest.neverPasses(SumsTest.java:9)
</stackTrace>
    </rerunFailure>
  </testcase>
  <testcase name="passesTheThirdTime" classname="SumsTest" time="0">
    <flakyFailure message="expected:&lt;3&gt; but was:&lt;1&gt;" type="java.lang.AssertionError">
      <stackTrace><![CDATA[java.lang.AssertionError: expected:<3> but was:<1>
	at SumsTest.passesTheThirdTime(SumsTest.java:7)
]]></stackTrace>
    </flakyFailure>
    <flakyFailure message="expected:&lt;3&gt; but was:&lt;2&gt;" type="java.lang.AssertionError">
      <stackTrace><![CDATA[java.lang.AssertionError: expected:<3> but was:<2>
	at SumsTest.passesTheThirdTime(SumsTest.java:7)
]]></stackTrace>
    </flakyFailure>
  </testcase>
  <testcase name="ignored" classname="SumsTest" time="0">
    <skipped/>
  </testcase>
  <testcase name="passesAfterAnError" classname="SumsTest" time="0.001">
    <flakyError message="No space left on device" type="java.lang.IllegalStateException">
      <stackTrace>java.lang.IllegalStateException: No space left on device
	at SumsTest.passesAfterAnError(SumsTest.java:8)
</stackTrace>
    </flakyError>
  </testcase>
</testsuite>
