<?xml version="1.0" encoding="UTF-8"?>
<measCollecFile xmlns="http://www.3gpp.org/ftp/specs/archive/32_series/32.435#measCollec">
  <fileHeader fileFormatVersion="32.435 V10.0" dnPrefix="SubNetwork=North">
    <measCollec beginTime="2026-03-02T08:00:00Z"/>
  </fileHeader>
  <measData>
    <managedElement localDn="MeContext=E01"/>
    <measInfo measInfoId="Cell">
      <granPeriod duration="PT3600S" endTime="2026-03-02T09:00:00Z"/>
      <measTypes>RRC.ConnEstabAtt RRC.ConnEstabSucc ERAB.EstabInitSuccNbr ERAB.RelActNbr</measTypes>
      <measValue measObjLdn="EUtranCellFDD=E01A">
        <measResults>500 498 498 2</measResults>
      </measValue>
      <measValue measObjLdn="EUtranCellFDD=E01B">
        <measResults>250 249 249 1</measResults>
      </measValue>
    </measInfo>
  </measData>
</measCollecFile>
